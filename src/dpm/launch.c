#include "dpm/launch.h"

#include "base/error.h"
#include "base/hex.h"
#include "base/list.h"
#include "base/log.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/spawn_protocol.h"
#include "diagnostics/current_call.h"
#include "dpm/names.h"
#include "dpm/port.h"
#include "hardware/cpus.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct launch {
    struct list link;
    char *const *arguments, *const *environment; /* only until it has started */
    pid_t process;
    int lifeline; /* or -1 */
    uint64_t job; /* once it is connected */
    struct secret port_key;
    int start_errno, status;
    bool started, settled, connected;
    _Atomic bool ended;
};

/* Guards all launches. Their threads never take the lane's lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct list launches = LIST_EMPTY(launches);

/* The new job may use the CPUs of whatever started this process, not only those it is bound to. */
static void unbind_thread(void)
{
    struct ucred starter;
    socklen_t size = sizeof starter;
    if (getsockopt(bootstrap_descriptor(), SOL_SOCKET, SO_PEERCRED, &starter, &size) == 0)
        cpus_bind_like(starter.pid);
}

/* A socket or a pipe that the new job inherited would stay open after the program has closed it. */
static int close_inherited(posix_spawn_file_actions_t *files)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return errno;
    int cause = 0;
    for (const struct dirent *entry; !cause && (entry = readdir(folder));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor > LIFELINE_DESCRIPTOR && fcntl(descriptor, F_GETFD) == 0)
            cause = posix_spawn_file_actions_addclose(files, descriptor);
        if (cause == EBADF) /* it is above the limit on open files, where this cannot reach it */
            cause = 0;
    }
    closedir(folder);
    return cause;
}

/* These return an errno. */
static int run_launcher(struct launch *launch, int lifeline)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    int cause = posix_spawn_file_actions_adddup2(&files, lifeline, LIFELINE_DESCRIPTOR);
    if (!cause)
        cause = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!cause)
        cause = close_inherited(&files);
    if (!cause)
        cause = posix_spawn(&launch->process, launch->arguments[0], &files, &attributes,
                            launch->arguments, launch->environment);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static int start_process(struct launch *launch)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    launch->lifeline = ends[0];
    int cause = run_launcher(launch, ends[1]);
    close(ends[1]);
    if (!cause) /* no signal interrupts this thread */
        recv(launch->lifeline, &launch->port_key, sizeof launch->port_key, MSG_WAITALL);
    return cause;
}

/* The program may ignore SIGCHLD, or collect the launcher itself, so waitpid only tidies up. */
static int await_exit(const struct launch *launch)
{
    uint8_t status;
    ssize_t size;
    while ((size = read(launch->lifeline, &status, 1)) < 0 && errno == EINTR)
        continue;
    waitpid(launch->process, NULL, 0);
    return size == 1 ? status : EXIT_FAILURE;
}

static void *supervise(void *argument)
{
    struct launch *launch = argument;
    unbind_thread();
    pthread_mutex_lock(&lock);
    launch->start_errno = start_process(launch);
    launch->started = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);

    int status = launch->start_errno ? EXIT_FAILURE : await_exit(launch);

    pthread_mutex_lock(&lock);
    launch->status = status;
    launch->ended = true;
    while (!launch->settled)
        pthread_cond_wait(&changed, &lock);
    if (launch->connected && status != 0) {
        log_line("a job that this rank spawned has failed, so this job ends too");
        bootstrap_abort(status);
    }
    if (launch->lifeline >= 0)
        close(launch->lifeline);
    list_remove(&launch->link);
    free(launch);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child that held a lifeline would hide this process's death from the launcher. */
static void after_fork_in_child(void)
{
    LIST_FOR_EACH (link, &launches)
        close(CONTAINER_OF(link, struct launch, link)->lifeline);
    list_init(&launches);
    after_fork();
}

/* Later than the closing of the transports, which the children may be waiting for. */
__attribute__((destructor)) static void await_launchers(void)
{
    if (mpi_is_running)
        return;
    pthread_mutex_lock(&lock);
    if (!list_is_empty(&launches))
        fflush(stdout);
    while (!list_is_empty(&launches))
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

static int start_thread(struct launch *launch)
{
    static bool minds_forks;
    if (!minds_forks && pthread_atfork(before_fork, after_fork, after_fork_in_child) != 0)
        return fail_no_memory("a new job");
    minds_forks = true;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, supervise, launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause)
        return fail(WEFT_ERR_SPAWN, "cannot start a thread (%s); raise `ulimit -u`",
                    strerror(cause));
    pthread_detach(thread);
    pthread_mutex_lock(&lock);
    list_append(&launches, &launch->link);
    while (!launch->started)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return 0;
}

static bool is_set_among(const char *setting, char *const *settings)
{
    while (*settings && strncmp(setting, *settings, strcspn(*settings, "=") + 1) != 0)
        settings++;
    return *settings;
}

/* This process's variables, less its way to its own launcher, and then `settings`. Only the list is
 * to be freed. */
static char **environment_with(char *const *settings, size_t added)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **list = calloc(count + added + 1, sizeof(char *));
    if (!list)
        return NULL;
    char **next = mempcpy(list, settings, added * sizeof(char *));
    for (size_t i = 0; i < count; i++)
        if (!is_set_among(environ[i], settings) &&
            !is_set_among(environ[i], (char *[]){CONTACT_VARIABLE "=", NULL}))
            *next++ = environ[i];
    return list;
}

int launch_start(char *const *arguments, const char *port, struct launch **result)
{
    char parent[sizeof PARENT_VARIABLE "=" + PORT_NAME_SIZE], *scope;
    snprintf(parent, sizeof parent, PARENT_VARIABLE "=%s", port);
    struct contact contact;
    char lifeline[sizeof LIFELINE_VARIABLE "=" + 2 * sizeof contact.agent] = LIFELINE_VARIABLE "=";
    const char *text = getenv(CONTACT_VARIABLE);
    if (text && hex_decode(&contact, sizeof contact, text))
        hex_encode(lifeline + strlen(lifeline), &contact.agent, sizeof contact.agent);
    if (asprintf(&scope, "WEFT_NAME_SCOPE=%s", names_scope()) < 0)
        return fail_no_memory("a new job");
    char *settings[] = {parent, scope, lifeline, NULL};
    char **environment = environment_with(settings, COUNT_OF(settings) - 1);
    struct launch *launch = calloc(1, sizeof *launch);
    int error = launch && environment ? 0 : fail_no_memory("a new job");
    if (!error)
        error = random_fill(&launch->port_key, sizeof launch->port_key);
    if (!error) {
        launch->lifeline = -1;
        launch->arguments = arguments;
        launch->environment = environment;
        error = start_thread(launch);
    }
    free(environment);
    free(scope);
    if (error)
        free(launch);
    else
        *result = launch;
    return error;
}

const struct secret *launch_port_key(const struct launch *launch)
{
    return &launch->port_key;
}

const _Atomic bool *launch_has_ended(const struct launch *launch)
{
    return &launch->ended;
}

static int explain(const struct launch *launch)
{
    if (launch->start_errno)
        return fail(WEFT_ERR_SPAWN,
                    "cannot run mpiexec (%s); check the installation, the length of the arguments "
                    "and `ulimit -a`",
                    strerror(launch->start_errno));
    if (launch->status == 0)
        return fail(WEFT_ERR_SPAWN,
                    "the new processes ended without calling MPI_Init; spawn only MPI programs");
    return fail(
        WEFT_ERR_SPAWN,
        "the new processes did not start, and their mpiexec ended with status %d; see its message",
        launch->status);
}

void launch_connect(struct launch *launch, uint64_t job)
{
    pthread_mutex_lock(&lock);
    launch->job = job;
    launch->settled = launch->connected = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

int launch_abandon(struct launch *launch, int error)
{
    pthread_mutex_lock(&lock);
    if (launch->ended || launch->start_errno)
        error = explain(launch);
    else
        kill(launch->process, SIGTERM);
    launch->settled = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return error;
}

void launches_review(bool (*is_connected)(uint64_t job, const void *context), const void *context)
{
    pthread_mutex_lock(&lock);
    LIST_FOR_EACH (link, &launches) {
        struct launch *launch = CONTAINER_OF(link, struct launch, link);
        if (launch->connected && !is_connected(launch->job, context)) {
            launch->connected = false;
            send(launch->lifeline, "", 1, MSG_NOSIGNAL);
        }
    }
    pthread_mutex_unlock(&lock);
}
