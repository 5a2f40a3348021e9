/* Usage: crashes CASE. Rank 1 dies, or all ranks do if the case begins with "all_". */
#include "check.h"

#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum { PAGE = 4096, THREADS = 4 };

static int rank;
static volatile int zero;
static double *volatile nowhere;
static void (*volatile no_function)(void);
static struct sigaction replaced;
static sigjmp_buf recovery;
static pthread_barrier_t together;

static inline __attribute__((always_inline)) void store(double *cells, int index)
{
    cells[index] = 1; /* STORE */
}

static APART void update_cell(int index)
{
    store(nowhere, index); /* UPDATE */
}

static APART int recurse(int depth) // NOLINT(misc-no-recursion)
{
    volatile int frame[16] = {depth};
    return zero ? 0 : recurse(depth + 1) + frame[0]; /* RECURSE */
}

static APART void use_large_array(void)
{
    volatile unsigned char array[(size_t)(zero + 1) << 30];
    array[0] = 1; /* LARGE */
    zero = array[0];
}

/* A page, and one behind it that may not be touched. */
static char *one_page(int rights)
{
    char *pages = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_EQUAL(mprotect(pages, PAGE, rights), 0);
    return pages;
}

static APART void pack_too_much(void)
{
    static char packed[2 * PAGE];
    const char *data = one_page(PROT_READ);
    MPI_Pack(data, 2 * PAGE, MPI_BYTE, packed, 2 * PAGE, &(int){0}, MPI_COMM_WORLD); /* PACK */
}

/* The send buffer is nearer to the fault, but is not written. */
static APART void gather_too_much(void)
{
    char *page = one_page(PROT_READ | PROT_WRITE), *last = page + PAGE - 1;
    MPI_Datatype spread;
    MPI_Type_vector(2, 1, PAGE, MPI_BYTE, &spread);
    MPI_Type_commit(&spread);
    MPI_Gather(last - 1, 2, MPI_BYTE, page, 1, spread, 0, MPI_COMM_SELF); /* GATHER */
}

static APART void receive_into_constant(void)
{
    MPI_Request request;
    MPI_Isend(&rank, 1, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    char *constant = one_page(PROT_READ);
    MPI_Recv(constant, 1, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE); /* RECEIVE */
}

static void faulty_op(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)type;
    update_cell(*count); /* OP */
}

static APART void reduce(void)
{
    MPI_Op op;
    MPI_Op_create(faulty_op, 1, &op);
    MPI_Reduce_local(&(int){1}, &(int){2}, 1, MPI_INT, op); /* REDUCE */
}

static void *crash_together(void *unused)
{
    pthread_barrier_wait(&together);
    update_cell(3); /* THREAD */
    return unused;
}

static void crash_in_threads(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, crash_together, NULL);
    pthread_join(threads[0], NULL);
}

static void crash_in_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        update_cell(3);
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(WTERMSIG(status), SIGSEGV);
}

static void recover(int number)
{
    siglongjmp(recovery, number);
}

static void crash_and_recover(void)
{
    if (sigsetjmp(recovery, 1) == 0)
        update_cell(3);
}

static void pass_on(int number, siginfo_t *origin, void *context)
{
    CHECK_EQUAL(write(STDOUT_FILENO, "passing on\n", 11), 11);
    replaced.sa_sigaction(number, origin, context);
}

static void survive_cpu_limit(void)
{
    struct sigaction chaining = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO};
    sigaction(SIGXCPU, &chaining, &replaced);
    raise(SIGXCPU);
}

static APART void fail_assertion(void)
{
    assert(zero); /* ASSERT */
}

static APART void run(const char *name)
{
#define ON(wanted, ...)                                                                            \
    if (strcmp(name, wanted) == 0)                                                                 \
    __VA_ARGS__
    struct sigaction chaining = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO};
    ON("null", update_cell(3));                                             /* RUN_NULL */
    ON("own_address", update_cell(rank));                                   /* RUN_OWN */
    ON("two_ways", rank % 2 ? update_cell(3) : fail_assertion());           /* RUN_TWO */
    ON("assert", fail_assertion());                                         /* RUN_ASSERT */
    ON("no_function", no_function());                                       /* RUN_JUMP */
    ON("division", zero = (rank + 7) / zero);                               /* RUN_DIVISION */
    ON("recursion", recurse(0));                                            /* RUN_RECURSE */
    ON("large_array", use_large_array());                                   /* RUN_LARGE */
    ON("overrun", pack_too_much());                                         /* RUN_PACK */
    ON("gather", gather_too_much());                                        /* RUN_GATHER */
    ON("read_only", receive_into_constant());                               /* RUN_RECEIVE */
    ON("bad_output", MPI_Type_contiguous(1, MPI_INT, (void *)one_page(0))); /* RUN_OUTPUT */
    ON("op", reduce());                                                     /* RUN_OP */
    ON("error", MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD));         /* RUN_ERROR */
    ON("abort", MPI_Abort(MPI_COMM_WORLD, 7));                              /* RUN_ABORT */
    ON("threads", crash_in_threads());
    ON("child", crash_in_child());
    ON("handler_before", crash_and_recover());
    ON("handler_after", signal(SIGSEGV, recover), crash_and_recover());
    ON("cpu_limit", survive_cpu_limit());
    ON("chained", sigaction(SIGSEGV, &chaining, &replaced), update_cell(3));
    ON("restored", signal(SIGSEGV, signal(SIGSEGV, recover)), update_cell(3));
    zero = 0;
}

int main(int count, char **words)
{
    CHECK_EQUAL(count, 2);
    bool all = strncmp(words[1], "all_", 4) == 0;
    if (strcmp(words[1], "handler_before") == 0)
        signal(SIGSEGV, recover);
    if (all) /* each gets to die in its own way, however slow the machine is */
        signal(SIGTERM, SIG_IGN);
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (all || rank == 1 % size)
        run(words[1] + (all ? 4 : 0)); /* MAIN */
    return MPI_Finalize();
}
