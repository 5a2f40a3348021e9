/* Threads share one window and its epoch, while another thread's messages have VCIs split off.
 * Each moves data to and from a zone of its own, and all add to the same counters.
 * ranks: 2
 * with: 2 WEFT_TRANSPORTS=self,tcp
 * labels: threads */
#include "gpu.h"

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 3, ROUNDS = 6, ROW = 20000, ZONE = 400000 };

static int rank, size;
static MPI_Win win;
static atomic_bool is_over;
static atomic_int ticket_sum;

/* The window has the ticket counter, the row, and a zone for each thread of each rank. */
enum { TICKETS = 0, ROW_START = 1, ZONES_START = 1 + ROW };

static struct gpu_buffer upload_series(enum memory_kind kind, int count, int first, int step)
{
    int *values = check_allocate(count * sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = first + i * step;
    struct gpu_buffer buffer = gpu_upload(kind, values, count * sizeof(int));
    free(values);
    return buffer;
}

static void check_series(const char *start, int count, int first, int step)
{
    int *values = check_allocate(count * sizeof(int));
    gpu_copy(values, start, count * sizeof(int));
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(values[i], first + i * step);
    free(values);
}

static void complete(int target, MPI_Request *request)
{
    if (random_below(2))
        random_below(2) ? MPI_Win_flush_local(target, win) : MPI_Win_flush_local_all(win);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

/* The longest accumulate is staged in more pieces than it has blocks for. */
static void write_and_read(int target, MPI_Aint zone, int count, bool is_atomic)
{
    int first = (int)random_below(1000);
    struct gpu_buffer out = upload_series(random_memory_kind(), 2 * count, first, 1);
    struct gpu_buffer in = upload_series(random_memory_kind(), count, 0, 0);
    MPI_Datatype even;
    MPI_Request request;
    MPI_Type_vector(count, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    if (is_atomic)
        MPI_Rget_accumulate(out.start, 1, even, in.start, count, MPI_INT, target, zone, count,
                            MPI_INT, MPI_REPLACE, win, &request);
    else
        MPI_Rput(out.start, 1, even, target, zone, count, MPI_INT, win, &request);
    MPI_Type_free(&even);
    complete(target, &request);
    gpu_free(out);
    random_below(2) ? MPI_Win_flush(target, win) : MPI_Win_flush_all(win);
    MPI_Rget(in.start, count, MPI_INT, target, zone, count, MPI_INT, win, &request);
    complete(target, &request);
    check_series(in.start, count, first, 2);
    gpu_free(in);
}

static void add_to_counters(void)
{
    struct gpu_buffer ones = upload_series(random_memory_kind(), ROW, 1, 0);
    struct gpu_buffer result = upload_series(random_memory_kind(), 1, -1, 0);
    int ticket = 0;
    MPI_Accumulate(ones.start, ROW, MPI_INT, 0, ROW_START, ROW, MPI_INT, MPI_SUM, win);
    MPI_Fetch_and_op(ones.start, result.start, MPI_INT, 0, TICKETS, MPI_SUM, win);
    MPI_Win_flush_local(0, win);
    gpu_copy(&ticket, result.start, sizeof ticket);
    ticket_sum += ticket;
    gpu_free(ones);
    gpu_free(result);
}

static void *access_window(void *argument)
{
    int number = rank * THREADS + *(int *)argument;
    gpu_start_thread();
    random_seed((uint64_t)number);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round == number % ROUNDS ? ZONE : (int)random_between(1, round % 2 ? 9 : ROW);
        write_and_read((int)random_below(size), ZONES_START + (MPI_Aint)number * ZONE, count,
                       count == ZONE || random_below(2));
        add_to_counters();
    }
    return NULL;
}

static void *send_messages(void *comm)
{
    for (int goes_on = true; goes_on;) {
        goes_on = !is_over;
        MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LOR, *(MPI_Comm *)comm);
    }
    return NULL;
}

static void share_window(enum memory_kind kind)
{
    struct gpu_buffer memory = upload_series(kind, ZONES_START + size * THREADS * ZONE, 0, 0);
    pthread_t threads[THREADS];
    int numbers[THREADS], total = size * THREADS * ROUNDS;
    MPI_Win_create(memory.start, (MPI_Aint)memory.size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, access_window, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(win);
    int sum = atomic_exchange(&ticket_sum, 0);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, total * (total - 1) / 2);
    check_series(memory.start, ZONES_START, rank == 0 ? total : 0, 0);
    MPI_Win_free(&win);
    gpu_free(memory);
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    pthread_t sender;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    gpu_start();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK_EQUAL(pthread_create(&sender, NULL, send_messages, &comm), 0);
    share_window(DEVICE_MEMORY);
    share_window(HOST_MEMORY);
    is_over = true;
    pthread_join(sender, NULL);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
