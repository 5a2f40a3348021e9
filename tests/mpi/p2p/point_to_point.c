/* The conformance test that every transport runs: all modes, at sizes around each change of
 * protocol, with the receive early or late, contiguous or not, and too short.
 * ranks: 1 2 3
 * with: WEFT_EAGER_BUDGET=0 2
 * with: WEFT_EAGER_BUDGET=0 WEFT_UNEXPECTED_LIMIT=0 WEFT_SHM_SINGLE_COPY=1 2
 * with: WEFT_SHM_RING_CELLS=2 WEFT_SHM_FRAGMENTS_MAX=1 WEFT_SHM_SINGLE_COPY=0 WEFT_SPIN_TIME=0 3
 * with: WEFT_SELF_SEGMENT_SIZE=300 WEFT_REQUESTS_INITIAL=1 WEFT_REQUESTS_INCREMENT=1 1
 * errs: types messages */
#include "messages.h"

enum { GUARD = 64, TAG = 5, READY_TAG = 6 };
static const int sizes[] = {0, 1, 7, 40, 41, 4096, 4097, 16385, 32768, 32769, 65537, 1100001};

typedef int start_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);

static void check_untouched(const unsigned char *bytes)
{
    for (int i = 0; i < GUARD; i++)
        CHECK_EQUAL(bytes[i], 0);
}

static void tell_left_that_we_are_ready(void)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, left, READY_TAG, NULL, 0, MPI_BYTE, right, READY_TAG, WORLD,
                 MPI_STATUS_IGNORE);
}

/* Sends `bytes` into a buffer of `room`. */
static void receive_late(start_send *send, int bytes, int room)
{
    unsigned char *out = pattern_make(rank, bytes), *in = check_allocate((size_t)room + GUARD);
    MPI_Request request;
    MPI_Status status;
    send(out, bytes, MPI_BYTE, right, TAG, WORLD, &request);
    MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
    check_status(&status, left, TAG, bytes);
    CHECK_EQUAL(MPI_Recv(in, room, MPI_BYTE, left, TAG, WORLD, &status),
                room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    int kept = room < bytes ? room : bytes;
    check_status(&status, left, TAG, kept);
    pattern_check(in, left, kept);
    check_untouched(in + kept);
    free(in);
    free(out);
}

static void receive_early(blocking_send *send, int bytes, int room)
{
    unsigned char *out = pattern_make(rank, bytes), *in = check_allocate((size_t)room + GUARD);
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(in, room, MPI_BYTE, MPI_ANY_SOURCE, TAG, WORLD, &request);
    tell_left_that_we_are_ready();
    CHECK_EQUAL(send(out, bytes, MPI_BYTE, right, TAG, WORLD), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Wait(&request, &status), room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    int kept = room < bytes ? room : bytes;
    check_status(&status, left, TAG, kept);
    pattern_check(in, left, kept);
    check_untouched(in + kept);
    free(in);
    free(out);
}

static int ready_send_and_wait(const void *buffer, int count, MPI_Datatype type, int dest, int tag,
                               MPI_Comm comm)
{
    MPI_Request request;
    MPI_Irsend(buffer, count, type, dest, tag, comm, &request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The types are freed while the operations are pending. */
static void strided(int bytes, int out_stride, int in_stride)
{
    unsigned char *out = pattern_make(rank, (int64_t)bytes * out_stride);
    unsigned char *in = check_allocate((size_t)bytes * (size_t)in_stride);
    MPI_Datatype out_type, in_type;
    MPI_Request requests[2];
    MPI_Type_vector(bytes, 1, out_stride, MPI_BYTE, &out_type);
    MPI_Type_vector(bytes, 1, in_stride, MPI_BYTE, &in_type);
    MPI_Type_commit(&out_type);
    MPI_Type_commit(&in_type);
    MPI_Isend(out, 1, out_type, right, TAG, WORLD, &requests[0]);
    MPI_Irecv(in, 1, in_type, left, TAG, WORLD, &requests[1]);
    MPI_Type_free(&out_type);
    MPI_Type_free(&in_type);
    CHECK_EQUAL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    for (int64_t i = 0; i < (int64_t)bytes * in_stride; i++)
        CHECK_EQUAL(in[i], i % in_stride ? 0 : pattern_at(left, i / in_stride * out_stride));
    free(in);
    free(out);
}

static void exchanges(int bytes)
{
    unsigned char *data = pattern_make(rank, bytes), *in = check_allocate((size_t)bytes);
    MPI_Request request;
    MPI_Status status;
    MPI_Isendrecv(data, bytes, MPI_BYTE, right, TAG, in, bytes, MPI_BYTE, left, TAG, WORLD,
                  &request);
    MPI_Wait(&request, &status);
    check_status(&status, left, TAG, bytes);
    pattern_check(in, left, bytes);
    MPI_Sendrecv_replace(data, bytes, MPI_BYTE, right, TAG, left, TAG, WORLD, &status);
    pattern_check(data, left, bytes);
    MPI_Isendrecv_replace(data, bytes, MPI_BYTE, left, READY_TAG, right, READY_TAG, WORLD,
                          &request);
    MPI_Wait(&request, &status);
    check_status(&status, right, READY_TAG, bytes);
    pattern_check(data, rank, bytes);
    free(in);
    free(data);
}

/* The second message is received first, which only a matched probe makes possible. */
static void matched_probes(int bytes)
{
    unsigned char *out[] = {pattern_make(1, bytes), pattern_make(2, bytes)};
    unsigned char *in = check_allocate((size_t)bytes);
    MPI_Request sends[2], receive;
    MPI_Message first, second;
    MPI_Status status;
    for (int i = 0; i < 2; i++)
        MPI_Isend(out[i], bytes, MPI_BYTE, right, TAG, WORLD, &sends[i]);
    MPI_Mprobe(left, TAG, WORLD, &first, &status);
    check_status(&status, left, TAG, bytes);
    for (int found = 0; !found;)
        MPI_Improbe(MPI_ANY_SOURCE, TAG, WORLD, &found, &second, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, bytes, MPI_BYTE, &second, &status);
    pattern_check(in, 2, bytes);
    MPI_Imrecv(in, bytes, MPI_BYTE, &first, &receive);
    CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
    MPI_Wait(&receive, &status);
    check_status(&status, left, TAG, bytes);
    pattern_check(in, 1, bytes);
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    free(in);
    free(out[0]);
    free(out[1]);
}

/* A synchronous send stays incomplete until it is matched, so cancelling it must succeed. */
static void cancelled(int bytes)
{
    unsigned char *out = pattern_make(rank, bytes);
    MPI_Request request;
    MPI_Status status;
    int flag;
    MPI_Issend(out, bytes, MPI_BYTE, right, TAG + 100, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(was_cancelled(&status));
    MPI_Barrier(WORLD);
    MPI_Iprobe(left, TAG + 100, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Irecv(out, bytes, MPI_BYTE, left, TAG + 101, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(was_cancelled(&status));
    free(out);
}

/* The next communicator takes over the slot, and must not get the old one's messages. */
static void never_received(int bytes)
{
    unsigned char *out = pattern_make(rank, bytes);
    MPI_Comm comm;
    MPI_Request request;
    int flag;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0 && size > 1)
        MPI_Isend(out, bytes, MPI_BYTE, 1, TAG, comm, &request);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0 && size > 1)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Comm_free(&comm);
    free(out);
}

static void no_process(void)
{
    MPI_Status status;
    MPI_Message message;
    int word = 7;
    CHECK_EQUAL(MPI_Ssend(&word, 1, MPI_INT, MPI_PROC_NULL, TAG, WORLD), MPI_SUCCESS);
    MPI_Recv(&word, 1, MPI_INT, MPI_PROC_NULL, TAG, WORLD, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Mprobe(MPI_PROC_NULL, TAG, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&word, 1, MPI_INT, &message, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK(word == 7 && message == MPI_MESSAGE_NULL);
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    no_process();
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        int bytes = sizes[i], rooms[] = {bytes + 3, bytes - (bytes > 0), 0};
        for (int k = 0; k < COUNT_OF(rooms); k++) {
            receive_late(MPI_Isend, bytes, rooms[k]);
            receive_late(MPI_Issend, bytes, rooms[k]);
            receive_early(MPI_Send, bytes, rooms[k]);
            receive_early(MPI_Ssend, bytes, rooms[k]);
        }
        receive_early(MPI_Rsend, bytes, bytes);
        receive_early(ready_send_and_wait, bytes, bytes);
        strided(bytes, 1, 2);
        strided(bytes, 2, 1);
        strided(bytes, 3, 2);
        exchanges(bytes);
        matched_probes(bytes);
        cancelled(bytes);
        never_received(bytes);
    }
    return MPI_Finalize();
}
