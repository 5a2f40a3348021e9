/* What is left when a spawned job has gone, and when MPI_Finalize returns.
 * ranks: 1
 * labels: standin */
#include "gpu_ring.h"

enum { LONG = 640000, SHORT = 64, MOST_POLLS = 100000 };

/* Both directions, so that each side maps the other's memory. */
static void exchange_and_disconnect(MPI_Comm *other)
{
    for (int run = 0; run <= 64; run += 64) {
        struct typed_buffer out = typed_create_strided(DEVICE_MEMORY, LONG, run);
        struct typed_buffer in = typed_create_strided(DEVICE_MEMORY, LONG, run);
        typed_fill(&out, run);
        MPI_Sendrecv(TYPED(out), 0, 0, TYPED(in), 0, 0, *other, MPI_STATUS_IGNORE);
        typed_expect(&in, run, LONG);
        CHECK_TYPED(in);
        typed_free(&out);
        typed_free(&in);
    }
    MPI_Comm_disconnect(other);
}

static void children_leave_nothing_mapped(const char *program)
{
    for (int round = 0; round < 2; round++) {
        MPI_Comm child;
        uint64_t opened = standin->count("cuIpcOpenMemHandle_v2");
        MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &child,
                       MPI_ERRCODES_IGNORE);
        exchange_and_disconnect(&child);
        CHECK(standin->count("cuIpcOpenMemHandle_v2") > opened);
        for (int polls = 0; standin->count("mappings") > 0; polls++) {
            CHECK(polls < MOST_POLLS);
            MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
        }
    }
}

/* The message has arrived before its receive, so only the device has work left. */
static void finalize_ends_a_freed_receive(void)
{
    struct typed_buffer out = typed_create_plain(HOST_MEMORY, SHORT);
    struct typed_buffer in = typed_create_plain(DEVICE_MEMORY, SHORT);
    MPI_Request request;
    typed_fill(&out, 1);
    typed_expect(&in, 1, SHORT);
    MPI_Send(TYPED(out), 0, 0, WORLD);
    standin->hold(0.2);
    MPI_Irecv(TYPED(in), 0, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Type_free(&out.type);
    MPI_Type_free(&in.type);
    MPI_Finalize();
    CHECK_EQUAL(standin->count("pending"), 0);
    CHECK_TYPED(in);
    gpu_free(out.memory);
    gpu_free(in.memory);
    free(out.model);
    free(in.model);
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    (void)argc;
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        exchange_and_disconnect(&parent);
        return MPI_Finalize();
    }
    children_leave_nothing_mapped(argv[0]);
    finalize_ends_a_freed_receive();
    return 0;
}
