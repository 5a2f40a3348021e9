/* All ranks update the same elements of rank 0's device at once, and no update is lost: by kernels,
 * by the CPU, and under exclusive locks. Two threads do so side by side, each on its own window.
 * ranks: 3
 * with: 2 WEFT_RMA_BULK_THRESHOLD=256 */
#include "gpu.h"

#include <mpi.h>
#include <pthread.h>
#include <stddef.h>

enum { ROUNDS = 12, ROW = 100 };

struct memory {
    long double real; /* which no kernel can add */
    uint64_t tickets, swapped, row[ROW], record[ROW];
};

static int rank, size;

#define AT(member) ((MPI_Aint)offsetof(struct memory, member))
#define IN(buffer, member) ((buffer).start + offsetof(struct memory, member))

/* Gives the sum of this rank's tickets. */
static uint64_t accumulate(MPI_Win win, struct gpu_buffer ones, struct gpu_buffer results)
{
    uint64_t sum = 0, ticket = 0;
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(IN(ones, row), ROW, MPI_UINT64_T, 0, AT(row), ROW, MPI_UINT64_T, MPI_SUM,
                       win);
        MPI_Accumulate(IN(ones, real), 1, MPI_LONG_DOUBLE, 0, AT(real), 1, MPI_LONG_DOUBLE, MPI_SUM,
                       win);
        MPI_Fetch_and_op(IN(ones, row), IN(results, tickets), MPI_UINT64_T, 0, AT(tickets), MPI_SUM,
                         win);
        MPI_Win_flush_local(0, win);
        gpu_copy(&ticket, IN(results, tickets), sizeof ticket);
        sum += ticket;
    }
    for (uint64_t round = 0, guess = 0, found = 0; round < ROUNDS; guess = found) {
        MPI_Compare_and_swap(&(uint64_t){guess + 1}, &guess, &found, MPI_UINT64_T, 0, AT(swapped),
                             win);
        MPI_Win_flush(0, win);
        round += found == guess;
    }
    MPI_Win_unlock_all(win);
    return sum;
}

/* An unlock alone completes the put. */
static void increment_record(MPI_Win win, struct gpu_buffer copy)
{
    uint64_t record[ROW];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Get(copy.start, ROW, MPI_UINT64_T, 0, AT(record), ROW, MPI_UINT64_T, win);
    MPI_Win_flush_local(0, win);
    gpu_copy(record, copy.start, sizeof record);
    for (int i = 0; i < ROW; i++)
        record[i]++;
    gpu_copy(copy.start, record, sizeof record);
    MPI_Put(copy.start, ROW, MPI_UINT64_T, 0, AT(record), ROW, MPI_UINT64_T, win);
    MPI_Win_unlock(0, win);
}

static void check_totals(struct gpu_buffer exposed, uint64_t sum_of_tickets)
{
    struct memory *memory = gpu_download(exposed);
    uint64_t total = (uint64_t)size * ROUNDS;
    CHECK(memory->real == (long double)total);
    CHECK_EQUAL(memory->tickets, total);
    CHECK_EQUAL(sum_of_tickets, total * (total - 1) / 2);
    CHECK_EQUAL(memory->swapped, total);
    for (int i = 0; i < ROW; i++) {
        CHECK_EQUAL(memory->row[i], total);
        CHECK_EQUAL(memory->record[i], total);
    }
    free(memory);
}

static void *contend(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    struct memory values = {0};
    MPI_Win win;
    gpu_start_thread();
    struct gpu_buffer exposed = gpu_upload(DEVICE_MEMORY, &values, sizeof values);
    values.real = 1;
    for (int i = 0; i < ROW; i++)
        values.row[i] = 1;
    enum memory_kind kind = rank == 2 ? HOST_MEMORY : DEVICE_MEMORY;
    struct gpu_buffer ones = gpu_upload(kind, &values, sizeof values);
    struct gpu_buffer results = gpu_allocate(kind, sizeof values);
    MPI_Win_create(exposed.start, rank == 0 ? sizeof values : 0, 1, MPI_INFO_NULL, comm, &win);
    uint64_t own = accumulate(win, ones, results), sum = 0;
    for (int round = 0; round < ROUNDS; round++)
        increment_record(win, results);
    MPI_Reduce(&own, &sum, 1, MPI_UINT64_T, MPI_SUM, 0, comm);
    if (rank == 0)
        check_totals(exposed, sum);
    MPI_Win_free(&win);
    gpu_free(exposed);
    gpu_free(ones);
    gpu_free(results);
    return NULL;
}

int main(int argc, char **argv)
{
    MPI_Comm comms[2];
    pthread_t other;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    gpu_start();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    CHECK_EQUAL(pthread_create(&other, NULL, contend, &comms[1]), 0);
    contend(&comms[0]);
    pthread_join(other, NULL);
    for (int i = 0; i < 2; i++)
        MPI_Comm_free(&comms[i]);
    return MPI_Finalize();
}
