/* Usage: live PATH... Each rank takes its word, and calls the functions a and b in the order of its
 * letters. The last letter says how it waits there: by computing (c), in MPI (m), in a thread (t),
 * or in a system call that a stop or a signal would spoil (e, s, w). It prints its rank and pid
 * when it is about to wait. SIGUSR1 ends the waiting. */
#include "check.h"

#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* So that the whole loop has one line. */
#define SPIN_UNTIL(condition)                                                                      \
    while (!(condition))                                                                           \
    continue

enum { LONG_WRITE = 1 << 20 };

static volatile sig_atomic_t is_over;
static int rank, event, ends[2];

static void announce(void)
{
    printf("%d %d\n", rank, getpid());
    fflush(stdout);
}

static void compute(void)
{
    announce();
    SPIN_UNTIL(is_over); /* COMPUTE */
}

static void *compute_in_thread(void *unused)
{
    compute(); /* THREAD */
    return unused;
}

static void wait_for_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, compute_in_thread, NULL);
    pthread_join(thread, NULL); /* JOIN */
}

static void wait_in_epoll(void)
{
    int set = epoll_create1(0);
    struct epoll_event entry = {.events = EPOLLIN};
    epoll_ctl(set, EPOLL_CTL_ADD, event, &entry);
    announce();
    CHECK_EQUAL(epoll_wait(set, &entry, 1, -1), 1); /* EPOLL */
}

static void wait_for_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    announce();
    CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGUSR2); /* SIGNAL */
}

static void write_to_full_pipe(void)
{
    static char bytes[LONG_WRITE];
    announce();
    CHECK_EQUAL(write(ends[1], bytes, sizeof bytes), sizeof bytes); /* WRITE */
}

static void *release_on_signal(void *set)
{
    static char bytes[LONG_WRITE];
    sigwait(set, &(int){0});
    is_over = true;
    eventfd_write(event, 1);
    kill(getpid(), SIGUSR2);
    while (read(ends[0], bytes, sizeof bytes) > 0)
        continue;
    return NULL;
}

static void a(const char *path);
static void b(const char *path);

// NOLINTBEGIN(misc-no-recursion)
#define GO_ON(path)                                                                                \
    (*(path) == 'a'   ? a((path) + 1)                                                              \
     : *(path) == 'b' ? b((path) + 1)                                                              \
     : *(path) == 'c' ? compute()                                                                  \
     : *(path) == 't' ? wait_for_thread()                                                          \
     : *(path) == 'e' ? wait_in_epoll()                                                            \
     : *(path) == 's' ? wait_for_signal()                                                          \
     : *(path) == 'w' ? write_to_full_pipe()                                                       \
                      : (announce(), (void)MPI_Barrier(MPI_COMM_WORLD)))

static void a(const char *path)
{
    GO_ON(path); /* A */
}

static void b(const char *path)
{
    GO_ON(path); /* B */
}
// NOLINTEND(misc-no-recursion)

int main(int count, char **words)
{
    static sigset_t release;
    sigaddset(&release, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &release, NULL);
    sigemptyset(&release);
    sigaddset(&release, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &release, NULL);
    signal(SIGINT, SIG_IGN); /* so that a slow reader still finds the ranks */
    event = eventfd(0, 0);
    CHECK_EQUAL(pipe(ends), 0);
    pthread_t releaser;
    pthread_create(&releaser, NULL, release_on_signal, &release);

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(rank + 1 < count);
    const char *path = words[rank + 1];
    GO_ON(path); /* MAIN */
    if (!strchr(path, 'm'))
        MPI_Barrier(MPI_COMM_WORLD);
    close(ends[1]);
    pthread_join(releaser, NULL);
    return MPI_Finalize();
}
