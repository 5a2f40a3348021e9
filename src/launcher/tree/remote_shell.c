#include "launcher/tree/remote_shell.h"

#include "base/hex.h"
#include "base/parameter.h"
#include "launcher/common/job.h"
#include "launcher/common/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void add_and_free(struct string_list *list, char *text)
{
    string_list_add(list, text);
    free(text);
}

/* ssh gives its command to a shell, for which the path must stay one word. */
static void add_shell_command(struct string_list *command, const char *flag, const char *value)
{
    struct byte_queue quoted = {0};
    for (const char *next = job.agent_path; *next; next++)
        byte_queue_append(&quoted, *next == '\'' ? "'\\''" : next, *next == '\'' ? 4 : 1);
    add_and_free(command, xasprintf("echo; echo " REMOTE_LOGGED_IN "; exec '%.*s' %s %s",
                                    (int)quoted.size, quoted.memory, flag, value));
    byte_queue_clear(&quoted);
}

static struct string_list copy_of_remote_shell(void)
{
    struct string_list command = {0};
    for (int i = 0; i < job.remote_shell.count; i++)
        string_list_add(&command, job.remote_shell.items[i]);
    return command;
}

struct string_list remote_shell_agent_command(const char *host)
{
    struct string_list command = copy_of_remote_shell();
    string_list_add(&command, host);
    if (job.options.slurm) {
        string_list_add(&command, job.agent_path);
        string_list_add(&command, REMOTE_AGENT_FLAG);
    } else {
        add_shell_command(&command, REMOTE_AGENT_FLAG, "");
    }
    return command;
}

/* A script of that name may stand in for ssh, and take no options. */
static bool is_openssh(const char *program)
{
    return strcmp(program, "ssh") == 0 || strcmp(program, "/usr/bin/ssh") == 0;
}

/* ssh keeps the name, which selects the user's settings and the host's key, and must not share the
 * connection that has fallen silent. Any other command just gets the address. */
struct string_list remote_shell_relay_command(const char *host, const char *address,
                                              uint64_t number)
{
    struct string_list command = {0};
    if (job.options.slurm) /* srun knows one address for each host */
        string_list_add_split(&command, *parameters.ssh ? parameters.ssh : "ssh", " \t");
    else
        command = copy_of_remote_shell();
    const char *at = strrchr(host, '@'), *name = at ? at + 1 : host;
    bool is_ssh = command.count > 0 && is_openssh(command.items[0]);
    if (is_ssh)
        string_list_add(&command, "-oControlPath=none");
    if (is_ssh && address) {
        add_and_free(&command, xasprintf("-oHostName=%s", address));
        add_and_free(&command, xasprintf("-oHostKeyAlias=%s", name));
    }
    add_and_free(&command, xasprintf("%.*s%s", (int)(name - host), host,
                                     address && !is_ssh ? address : name));
    char digits[2 * sizeof number + 1];
    hex_encode(digits, &number, sizeof number);
    add_shell_command(&command, REMOTE_RECONNECT_FLAG, digits);
    return command;
}

pid_t remote_shell_start(struct string_list *command, int errors, int *descriptor)
{
    int ends[2];
    if (errors < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        launcher_fatal("cannot open streams to another host (%m); raise the limit on open files");
    fcntl(*descriptor = ends[0], F_SETFL, O_NONBLOCK);
    pid_t shell = subprocess_start(&(struct subprocess_spec){.path = command->items[0],
                                                             .arguments = command->items,
                                                             .environment = environ,
                                                             .streams = {ends[1], ends[1], errors},
                                                             .orphan_signal = SIGTERM});
    int cause = errno;
    string_list_clear(command);
    close(ends[1]);
    errno = cause;
    return shell;
}

void remote_shell_stop(pid_t shell)
{
    if (shell > 0) {
        kill(-shell, SIGTERM);
        kill(-shell, SIGCONT); /* one that tried to prompt has been stopped */
    }
}

bool remote_shell_print_banner(void)
{
    return dprintf(STDOUT_FILENO, "\n" REMOTE_BANNER WEFT_VERSION "/%d\n",
                   LAUNCHER_PROTOCOL_VERSION) > 0;
}
