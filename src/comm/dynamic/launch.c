#include "comm/dynamic/launch.h"

#include "base/error.h"
#include "base/list.h"
#include "base/log.h"
#include "boot/boot.h"
#include "boot/contact.h"
#include "comm/dynamic/names.h"
#include "comm/dynamic/port.h"
#include "core/call.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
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
    uint64_t job; /* once it is connected */
    int start_errno, status;
    bool started, settled, connected;
    _Atomic bool ended;
};

/* Guards all launches. Their threads never take the lane's lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct list launches = LIST_EMPTY(launches);
static pid_t owner; /* a forked child has none of the threads */

/* The new job may use the CPUs of whatever started this process, not only those it is bound to. */
static void unbind_thread(void)
{
    struct ucred starter;
    socklen_t size = sizeof starter;
    cpu_set_t cpus;
    if (getsockopt(boot_descriptor(), SOL_SOCKET, SO_PEERCRED, &starter, &size) == 0 &&
        sched_getaffinity(starter.pid, sizeof cpus, &cpus) == 0)
        sched_setaffinity(0, sizeof cpus, &cpus);
}

/* Returns an errno. */
static int start_process(struct launch *launch)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    int cause = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!cause)
        cause = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    if (!cause)
        cause = posix_spawn(&launch->process, launch->arguments[0], &files, &attributes,
                            launch->arguments, launch->environment);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

/* 0 if the program itself has collected the status. */
static int await_exit(pid_t process)
{
    int status = 0;
    waitpid(process, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* The launcher dies with the thread that started it, so that has to be this one. */
static void *supervise(void *argument)
{
    struct launch *launch = argument;
    unbind_thread();
    pthread_mutex_lock(&lock);
    launch->start_errno = start_process(launch);
    launch->started = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);

    int status = launch->start_errno ? EXIT_FAILURE : await_exit(launch->process);

    pthread_mutex_lock(&lock);
    launch->status = status;
    launch->ended = true;
    while (!launch->settled)
        pthread_cond_wait(&changed, &lock);
    if (launch->connected && status != 0) {
        log_line("a job that this rank spawned has failed, so this job ends too");
        boot_abort(status);
    }
    list_remove(&launch->link);
    free(launch);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Later than the closing of the transports, which the children may be waiting for. */
__attribute__((destructor)) static void await_launchers(void)
{
    if (getpid() != owner || mpi_is_running)
        return;
    fflush(stdout);
    pthread_mutex_lock(&lock);
    while (!list_is_empty(&launches))
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

static int start_thread(struct launch *launch)
{
    if (!owner)
        owner = getpid();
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

static bool sets_same_variable(const char *setting, const char *other)
{
    return strncmp(setting, other, strcspn(other, "=") + 1) == 0;
}

/* This process's variables and two more. Only the list is to be freed. */
static char **environment_with(char *first, char *second)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **list = calloc(count + 3, sizeof(char *)), **next = list;
    if (!list)
        return NULL;
    *next++ = first;
    *next++ = second;
    for (size_t i = 0; i < count; i++)
        if (!sets_same_variable(environ[i], first) && !sets_same_variable(environ[i], second))
            *next++ = environ[i];
    return list;
}

int launch_start(char *const *arguments, const char *port, struct launch **result)
{
    char parent[sizeof PARENT_VARIABLE "=" + PORT_NAME_SIZE], *scope;
    snprintf(parent, sizeof parent, PARENT_VARIABLE "=%s", port);
    if (asprintf(&scope, "WEFT_NAME_SCOPE=%s", names_scope()) < 0)
        return fail_no_memory("a new job");
    char **environment = environment_with(parent, scope);
    struct launch *launch = calloc(1, sizeof *launch);
    int error = launch && environment ? 0 : fail_no_memory("a new job");
    if (!error) {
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

const _Atomic bool *launch_has_ended(const struct launch *launch)
{
    return &launch->ended;
}

static int explain(const struct launch *launch)
{
    if (launch->start_errno)
        return fail(WEFT_ERR_SPAWN,
                    "cannot run mpiexec (%s); check the installation, the length of the arguments "
                    "and `ulimit -u`",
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
        launch->connected = launch->connected && is_connected(launch->job, context);
    }
    pthread_mutex_unlock(&lock);
}
