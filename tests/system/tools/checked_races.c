/* Mistakes with windows, threads and ready sends, and correct code that looks like them. */
#include "checked_cases.h"

#include <pthread.h>
#include <unistd.h>

static int exposed[16], data[16];
static MPI_Win window;
static MPI_Request request;

static void expose(void *memory, MPI_Aint bytes)
{
    MPI_Win_create(memory, bytes, sizeof(int), MPI_INFO_NULL, WORLD, &window); /* create */
}

static void begin_fences(void)
{
    expose(exposed, sizeof exposed);
    MPI_Win_fence(0, window);
}

static void end_fences(void)
{
    MPI_Win_fence(0, window); /* last_fence */
    MPI_Win_free(&window);
}

static void begin_locks(void)
{
    int *memory;
    MPI_Win_allocate(sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_lock_all(0, window);
    memset(memory, 0, sizeof exposed);
    MPI_Win_sync(window);
    MPI_Barrier(WORLD);
}

static void end_locks(void)
{
    MPI_Win_unlock_all(window); /* unlock */
    MPI_Win_free(&window);
}

static void put(const int *from, int count, int target, int place)
{
    MPI_Put(from, count, MPI_INT, target, place, count, MPI_INT, window); /* put */
}

static void get(int *to, int count, int target, int place)
{
    MPI_Get(to, count, MPI_INT, target, place, count, MPI_INT, window); /* get */
}

static void put_buffer_changed(void)
{
    begin_fences();
    put(data, 4, partner, 0);
    data[3]++;
    end_fences();
}

static void get_buffer_changed(void)
{
    begin_locks();
    get(data, 4, rank, 0);
    data[0] = 5;
    end_locks();
}

/* The target cannot answer before it has entered its first fence. */
static void awaited_buffer_changed(void)
{
    expose(exposed, sizeof exposed);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, TAG, WORLD, IGNORE);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    if (rank == 0) {
        get(data, 4, 1, 0);
        data[0] = 5;
        MPI_Isend(NULL, 0, MPI_INT, 1, TAG, WORLD, &request);
        MPI_Request_free(&request);
    }
    end_fences();
}

static void rput_buffer_changed(void)
{
    begin_locks();
    MPI_Rput(data, 1, MPI_INT, partner, 0, 1, MPI_INT, window, &request); /* rput */
    data[0]++;
    MPI_Wait(&request, IGNORE); /* rput_wait */
    end_locks();
}

static void two_origins(void)
{
    begin_fences();
    if (rank == 1)
        put(data, 4, 0, 0);
    if (rank == 2)
        get(data, 4, 0, 3);
    end_fences();
}

static void put_then_get(void)
{
    begin_locks();
    put(data, 1, partner, 2);
    get(data + 1, 1, partner, 2);
    end_locks();
}

static void window_freed(void)
{
    int *memory = malloc(600);
    expose(memory, 600);
    free(memory);
    MPI_Win_free(&window); /* free */
}

static void window_freed_in_epoch(void)
{
    int *memory = malloc(600);
    expose(memory, 600);
    MPI_Win_fence(0, window);
    free(memory);
    end_fences();
}

static void attached_freed(void)
{
    static void *volatile memory;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    memory = malloc(LONG);
    MPI_Win_attach(window, memory, LONG); /* attach */
    free(memory);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
    MPI_Win_detach(window, memory); /* detach */
    MPI_Win_free(&window);
}

static void expose_local(void)
{
    int memory[16];
    expose(memory, sizeof memory);
}

static void window_returned(void)
{
    expose_local();
    MPI_Win_free(&window);
}

static void correct_accesses(void)
{
    int memory[16] = {0}, one = 1, unused;
    expose(memory, sizeof memory);
    for (int round = 0; round < 5; round++) {
        MPI_Win_fence(0, window);
        data[0] = round + rank;
        put(data, 1, 0, (round + rank) % size);
        put(&one, 1, 0, 8);
        get(data + 1, 2, 0, 9);
        MPI_Accumulate(&one, 1, MPI_INT, 0, 11, 1, MPI_INT, MPI_SUM, window);
    }
    end_fences();

    int *block = malloc(600);
    expose(block, 600);
    MPI_Win_fence(0, window);
    free(block);
    MPI_Win_free(&window);

    begin_locks();
    for (int round = 0; round < 5; round++) {
        data[0] = round;
        put(data, 1, partner, 0);
        MPI_Win_flush(partner, window);
        MPI_Rget(data, 1, MPI_INT, partner, 0, 1, MPI_INT, window, &request);
        MPI_Wait(&request, IGNORE);
        MPI_Rput(data + 1, 1, MPI_INT, partner, 1, 1, MPI_INT, window, &request);
        MPI_Win_flush_all(window);
        data[1]++;
        MPI_Wait(&request, IGNORE);
        for (int i = 0; i < 3; i++)
            MPI_Fetch_and_op(&one, &unused, MPI_INT, 0, 2, MPI_SUM, window);
    }
    end_locks();
}

static void ready_too_early(void)
{
    if (rank == 0) {
        MPI_Irsend(data, 1, MPI_INT, 1, TAG, WORLD, &request); /* rsend */
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
        MPI_Wait(&request, IGNORE);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
        MPI_Recv(data, 1, MPI_INT, 0, TAG, WORLD, IGNORE); /* late_receive */
    }
}

static void correct_ready_sends(void)
{
    for (int round = 0; round < 5; round++) {
        MPI_Irecv(data, 1, MPI_INT, partner, TAG, WORLD, &request);
        MPI_Barrier(WORLD);
        MPI_Rsend(data + 1, 1, MPI_INT, partner, TAG, WORLD);
        MPI_Wait(&request, IGNORE);
    }
}

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

static void *probe(void *unused)
{
    MPI_Iprobe(0, TAG, WORLD, &(int){0}, IGNORE); /* in_thread */
    return unused;
}

static void funneled_other_thread(void)
{
    pthread_join(start(probe, NULL), NULL);
}

/* An operation runs within its collective, so the other thread's call is certain to meet that. */
static void *(*within_op)(void *);

static void run_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
    void *(*function)(void *) = within_op;
    within_op = NULL;
    if (function)
        pthread_join(start(function, NULL), NULL);
}

static void serialized_at_once(void)
{
    MPI_Op op;
    within_op = probe;
    MPI_Op_create(run_thread, 1, &op);
    MPI_Reduce_local(data, data + 1, 1, MPI_INT, op); /* outer_call */
    MPI_Op_free(&op);
}

static void *barrier(void *comm)
{
    MPI_Barrier(*(MPI_Comm *)comm); /* barrier */
    return NULL;
}

static int copy_in_thread(MPI_Comm comm, int key, void *state, void *in, void *out, int *is_copied)
{
    (void)key, (void)state, (void)in, (void)out;
    *is_copied = 0;
    return pthread_join(start(barrier, &comm), NULL);
}

static void barrier_within_dup(MPI_Comm comm)
{
    int key;
    MPI_Comm copy;
    MPI_Comm_create_keyval(copy_in_thread, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_dup(comm, &copy); /* dup */
    MPI_Comm_free(&copy);
}

static void multiple_collectives(void)
{
    barrier_within_dup(WORLD);
}

static void serialized_correct(void)
{
    pthread_join(start(probe, NULL), NULL);
    correct_accesses();
    correct_ready_sends();
}

static void multiple_correct(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    pthread_t thread = start(barrier, &copy);
    MPI_Barrier(WORLD);
    pthread_join(thread, NULL);
    MPI_Comm_free(&copy);
    barrier_within_dup(MPI_COMM_SELF);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(put_buffer_changed),
        CASE(get_buffer_changed),
        CASE(awaited_buffer_changed),
        CASE(rput_buffer_changed),
        CASE(two_origins),
        CASE(put_then_get),
        CASE(window_freed),
        CASE(attached_freed),
        CASE(window_freed_in_epoch),
        CASE(window_returned),
        CASE(ready_too_early),
        CASE(funneled_other_thread),
        CASE(serialized_at_once),
        CASE(multiple_collectives),
        CASE(serialized_correct),
        CASE(multiple_correct),
        {0},
    };
    int level = strstr(argv[1], "multiple")     ? MPI_THREAD_MULTIPLE
                : strstr(argv[1], "serialized") ? MPI_THREAD_SERIALIZED
                                                : MPI_THREAD_FUNNELED;
    return run_case(cases, level, argc, argv);
}
