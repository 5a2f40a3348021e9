#include "launcher/common/subprocess.h"

#include "bootstrap/agent_contact.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t original_mask;
static struct rlimit original_limit;

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static int catch_signals(void)
{
    static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                    SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    sigset_t caught;
    sigemptyset(&caught);
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&caught, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        if (!is_ignored(passed_on[i])) /* as under nohup */
            sigaddset(&caught, passed_on[i]);

    /* With these blocked, the read or write fails and the job goes on. */
    sigset_t blocked = caught;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGTTIN);
    sigprocmask(SIG_BLOCK, &blocked, &original_mask);
    return signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
}

int subprocess_init(void)
{
    /* A closed standard stream must not turn into one of the job's descriptors. */
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream)
            launcher_fatal(
                "cannot open /dev/null (%m); provide it, or leave the standard streams open");
    getrlimit(RLIMIT_NOFILE, &original_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original_limit.rlim_max, original_limit.rlim_max});
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int signals = catch_signals();
    if (signals < 0)
        launcher_fatal("cannot catch signals (%m); allow the signalfd system call");
    return signals;
}

size_t subprocess_descriptor_limit(void)
{
    return original_limit.rlim_max;
}

static char *path_from(const char *directory, const char *name)
{
    return *name == '/' ? xasprintf("%s", name) : xasprintf("%s/%s", directory, name);
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *subprocess_find_program(const char *name, const char *search_path, const char *directory)
{
    struct string_list folders = {0};
    if (!strchr(name, '/'))
        string_list_add_split(&folders, search_path ? search_path : "/usr/bin:/bin", ":");
    char *found = NULL;
    for (int i = 0; i < folders.count && !found; i++) {
        char *folder = path_from(directory, folders.items[i]);
        char *path = path_from(folder, name);
        free(folder);
        if (is_program(path))
            found = path;
        else
            free(path);
    }
    string_list_clear(&folders);
    if (found)
        return found;
    found = path_from(directory, name);
    if (access(found, F_OK) == 0 || errno == EACCES)
        return found;
    free(found);
    return NULL;
}

/* Runs in the parent's memory, and so makes only system calls. Returns only if it fails. */
static void exec_child(const struct subprocess_spec *spec, pid_t parent)
{
    if (setpgid(0, 0) != 0 || prctl(PR_SET_PDEATHSIG, spec->orphan_signal) != 0 ||
        getppid() != parent || (spec->directory && chdir(spec->directory) != 0))
        return;
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (dup2(spec->streams[stream], stream) < 0)
            return;
    if (spec->inherited > 0 && (dup2(spec->inherited, AGENT_PMI_DESCRIPTOR) < 0 ||
                                fcntl(AGENT_PMI_DESCRIPTOR, F_SETFD, 0) != 0))
        return;
    int kill_socket =
        spec->kill_with_agent ? kill_on_close_connect(spec->kill_with_agent, -getpid()) : -1;
    if (kill_socket >= 0)
        fcntl(kill_socket, F_DUPFD, AGENT_PMI_DESCRIPTOR + 1);
    if (spec->cpus)
        cpu_mask_bind(spec->cpus);
    if (original_limit.rlim_max > 0) /* subprocess_init has raised it */
        setrlimit(RLIMIT_NOFILE, &original_limit);
    sigprocmask(SIG_SETMASK, spec->blocked ? spec->blocked : &original_mask, NULL);
    /* Unlike execve, this gives a script with no "#!" line to the shell. */
    execvpe(spec->path, spec->arguments, spec->environment);
}

pid_t subprocess_start(const struct subprocess_spec *spec)
{
    static volatile int child_errno;
    child_errno = 0;
    pid_t parent = getpid();
    /* posix_spawn can neither bind nor open the kill-on-close socket, and fork takes far longer. */
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t child = vfork();
    if (child == 0) {
        exec_child(spec, parent);
        child_errno = errno;
        _exit(EXIT_CANNOT_RUN);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    if (child < 0 || child_errno == 0)
        return child;
    waitpid(child, NULL, 0);
    errno = child_errno;
    return -1;
}

/* glibc has sigabbrev_np only since 2.32. */
const char *signal_name(int number)
{
#define NAME(name) [SIG##name] = #name
    static const char *const names[] = {
        NAME(HUP),  NAME(INT),  NAME(QUIT),  NAME(ILL),  NAME(TRAP),   NAME(ABRT), NAME(BUS),
        NAME(FPE),  NAME(KILL), NAME(USR1),  NAME(SEGV), NAME(USR2),   NAME(PIPE), NAME(ALRM),
        NAME(TERM), NAME(CHLD), NAME(CONT),  NAME(STOP), NAME(TSTP),   NAME(TTIN), NAME(TTOU),
        NAME(URG),  NAME(XCPU), NAME(XFSZ),  NAME(PROF), NAME(VTALRM), NAME(POLL), NAME(WINCH),
        NAME(PWR),  NAME(SYS),  NAME(STKFLT)};
#undef NAME
    return (size_t)number < COUNT_OF(names) ? names[number] : NULL;
}

const char *subprocess_describe_status(int wait_status)
{
    static char text[128];
    int number = WTERMSIG(wait_status);
    if (!WIFSIGNALED(wait_status))
        snprintf(text, sizeof text, "exited with status %d", WEXITSTATUS(wait_status));
    else if (signal_name(number))
        snprintf(text, sizeof text, "was killed by SIG%s (%s%s)", signal_name(number),
                 strsignal(number), WCOREDUMP(wait_status) ? ", core dumped" : "");
    else
        snprintf(text, sizeof text, "was killed by signal %d", number);
    return text;
}

int subprocess_exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}
