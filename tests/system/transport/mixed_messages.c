/* Every rank sends every other a burst of messages of all sizes at once, from every kind of memory,
 * contiguous or not, and some into buffers that are too short. */
#include "check.h"

#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 2, BURST = 6, RANK_LIMIT = 4, GAP = 0x5a };

struct mixed_message {
    int count, room; /* in words */
    int send_stride, receive_stride, shift;
    bool constant;
    uint32_t salt;
};

struct mixed_buffer {
    void *mapping;
    size_t size;
    uint32_t *words;
    MPI_Datatype type;
};

static struct mixed_message message_for(int round, int from, int to, int index)
{
    random_seed(((round * RANK_LIMIT + from) * RANK_LIMIT + to) * BURST + index + 1);
    struct mixed_message message;
    message.count = (int)random_below(index < 2 ? 400000 : 1 << random_between(1, 16));
    message.room = random_below(8) ? message.count : message.count / 2;
    message.send_stride = random_below(5) ? 1 : 2;
    message.receive_stride = random_below(5) ? 1 : 3;
    message.shift = (int)random_below(2000);
    message.constant = random_below(4) == 0;
    message.salt = (uint32_t)random_next();
    return message;
}

static struct mixed_buffer buffer_create(int count, int stride, int shift)
{
    struct mixed_buffer buffer = {.size = ((size_t)count * stride + shift + 1) * sizeof(uint32_t)};
    int sharing = random_below(4) ? MAP_PRIVATE : MAP_SHARED;
    buffer.mapping =
        mmap(NULL, buffer.size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer.mapping != MAP_FAILED);
    memset(buffer.mapping, GAP, buffer.size);
    buffer.words = (uint32_t *)buffer.mapping + shift;
    MPI_Type_create_resized(MPI_UINT32_T, 0, stride * (MPI_Aint)sizeof(uint32_t), &buffer.type);
    MPI_Type_commit(&buffer.type);
    return buffer;
}

static void buffer_destroy(struct mixed_buffer *buffer)
{
    MPI_Type_free(&buffer->type);
    munmap(buffer->mapping, buffer->size);
}

static struct mixed_buffer start_send(struct mixed_message message, int to, int tag,
                                      MPI_Request *request)
{
    struct mixed_buffer buffer =
        buffer_create(message.count, message.send_stride, message.shift / 2);
    for (int i = 0; i < message.count; i++)
        buffer.words[i * message.send_stride] = message.salt + i;
    if (message.constant)
        CHECK_EQUAL(mprotect(buffer.mapping, buffer.size, PROT_READ), 0);
    CHECK_EQUAL(
        MPI_Isend(buffer.words, message.count, buffer.type, to, tag, MPI_COMM_WORLD, request), 0);
    return buffer;
}

static void receive(struct mixed_message message, int from, int tag)
{
    int stride = message.receive_stride, error_class;
    struct mixed_buffer buffer = buffer_create(message.room, stride, message.shift);
    MPI_Error_class(MPI_Recv(buffer.words, message.room, buffer.type, from, tag, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE),
                    &error_class);
    CHECK_EQUAL(error_class, message.room < message.count ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    for (int i = -message.shift; i <= message.room * stride; i++) {
        bool filled = i >= 0 && i < message.room * stride && i % stride == 0;
        CHECK_EQUAL(buffer.words[i], filled ? message.salt + i / stride : GAP * 0x01010101U);
    }
    buffer_destroy(&buffer);
}

static void exchange(int round, int rank, int size)
{
    struct mixed_buffer buffers[RANK_LIMIT * BURST];
    MPI_Request requests[RANK_LIMIT * BURST];
    int count = 0;
    for (int to = 0; to < size; to++)
        for (int i = 0; i < BURST && to != rank; i++, count++)
            buffers[count] = start_send(message_for(round, rank, to, i), to, i, &requests[count]);
    for (int from = 0; from < size; from++)
        for (int i = BURST - 1; i >= 0 && from != rank; i--)
            receive(message_for(round, from, rank, i), from, i);
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPI_SUCCESS);
        buffer_destroy(&buffers[i]);
    }
}

/* More than the posted buffers hold, for a rank that is not looking, from one that then ends. */
static void flood(int rank)
{
    if (rank == 1)
        usleep(20000);
    for (int i = 0; i < 2000 && rank < 2; i++) {
        int number = i;
        if (rank == 0)
            MPI_Send(&number, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&number, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(number, i);
    }
}

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size >= 2 && size <= RANK_LIMIT);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < ROUNDS; round++)
        exchange(round, rank, size);
    flood(rank);
    MPI_Finalize();
    return 0;
}
