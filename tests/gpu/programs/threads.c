/* Threads use device buffers at once, from their first call on, each on its own communicator.
 * ranks: 1 2
 * with: WEFT_GPU_PIECE_SIZE=2K WEFT_TRANSPORTS=self,tcp 2
 * labels: threads */
#include "gpu_ring.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 12 };

static MPI_Comm comms[THREADS];

/* The first thread has only host buffers. */
static void *communicate(void *argument)
{
    MPI_Comm *comm = argument;
    gpu_start_thread();
    random_seed((uint64_t)(comm - comms));
    for (int round = 0; round < ROUNDS; round++) {
        enum memory_kind kind = comm == comms ? HOST_MEMORY : own_memory_kind();
        struct typed_buffer out = typed_create(kind, random_size(18));
        struct typed_buffer in = typed_create(kind, out.bytes);
        ring_pass_on(*comm, &out, &in);
        typed_free(&out);
        typed_free(&in);
        ring_sum(*comm, kind, random_size(16) + 1);
    }
    return NULL;
}

/* The progress thread, which has no context, finishes a receive while the program is outside MPI.
 * The program only watches the buffer. */
static void in_background(void)
{
    enum { BYTES = 200000 };
    struct typed_buffer out = typed_create_plain(DEVICE_MEMORY, BYTES);
    struct typed_buffer in = typed_create_strided(DEVICE_MEMORY, BYTES, 8);
    MPI_Request requests[2];
    typed_fill(&out, rank);
    typed_expect(&in, left, BYTES);
    MPI_Irecv(TYPED(in), left, 0, WORLD, &requests[0]);
    MPI_Isend(TYPED(out), right, 0, WORLD, &requests[1]);
    for (bool has_arrived = false; !has_arrived; usleep(1000)) {
        void *seen = gpu_download(in.memory);
        has_arrived = memcmp(seen, in.model, in.memory.size) == 0;
        free(seen);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    typed_free(&out);
    typed_free(&in);
}

int main(void)
{
    pthread_t threads[THREADS];
    join_ring(MPI_THREAD_MULTIPLE);
    gpu_start();
    for (int at = 0; at < THREADS; at++)
        MPI_Comm_dup(WORLD, &comms[at]);
    for (int at = 0; at < THREADS; at++)
        CHECK_EQUAL(pthread_create(&threads[at], NULL, communicate, &comms[at]), 0);
    for (int at = 0; at < THREADS; at++) {
        pthread_join(threads[at], NULL);
        MPI_Comm_free(&comms[at]);
    }
    in_background();
    return MPI_Finalize();
}
