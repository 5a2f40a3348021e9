/* Usage: rail_steps STEP... Each step names a rank, or * for all, and what it does:
 *
 *   0 send BYTES      sends the next rank a checked message
 *   1 receive BYTES   receives that from the rank before
 *   1 run COMMAND     stays away from MPI while a shell command runs
 *   * barrier
 *   * traffic         all exchange random, checked messages until the file "stop" exists; rank 0
 *                     adds a byte to the file "rounds" after each round
 *   * epochs          likewise, all count in passive target epochs on each other */
#include "check.h"

#include <mpi.h>
#include <unistd.h>

enum { BURST = 6, LONGEST = 1 << 19, RANK_LIMIT = 8 };

struct checked_message {
    unsigned char *bytes;
    int size, stride;
    uint64_t key;
};

static int rank, size;

static unsigned char pattern(uint64_t key, int at)
{
    return (unsigned char)((key >> at % 5 * 8) + (uint64_t)at + (uint64_t)at / 251);
}

/* Both ends work out the same one. */
static struct checked_message plan_message(int source, int target, int number)
{
    random_seed(((uint64_t)number * RANK_LIMIT + (uint64_t)source) * RANK_LIMIT + (uint64_t)target);
    struct checked_message message = {.key = random_next(), .stride = random_below(8) == 0 ? 2 : 1};
    message.size = (int)random_below((LONGEST >> random_below(20)) + 1);
    return message;
}

static MPI_Request start(struct checked_message *message, int other, bool sending)
{
    MPI_Request request;
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_BYTE, 0, message->stride, &type);
    MPI_Type_commit(&type);
    message->bytes = check_allocate((size_t)message->size * message->stride);
    for (int at = 0; at < message->size; at++)
        message->bytes[(size_t)at * message->stride] = pattern(message->key, at) ^ !sending;
    if (sending)
        MPI_Isend(message->bytes, message->size, type, other, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(message->bytes, message->size, type, other, 0, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    return request;
}

/* Spoils the buffer, which shows if Weft reads it later. */
static void finish(struct checked_message *message, MPI_Request *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    for (int at = 0; at < message->size; at++)
        CHECK(message->bytes[(size_t)at * message->stride] == pattern(message->key, at));
    for (int at = 0; at < message->size * message->stride; at++)
        ((volatile unsigned char *)message->bytes)[at] = 0;
    free(message->bytes);
}

/* All have one tag, so a message that is lost, repeated or overtaken meets the wrong receive. */
static void exchange_bursts(int round)
{
    struct checked_message messages[2 * BURST * RANK_LIMIT];
    MPI_Request requests[2 * BURST * RANK_LIMIT];
    int count = 0;
    for (int other = 0; other < size; other++) {
        for (int i = 0; i < 2 * BURST && other != rank; i++, count++) {
            int number = round * BURST + i / 2;
            messages[count] =
                i % 2 ? plan_message(rank, other, number) : plan_message(other, rank, number);
            requests[count] = start(&messages[count], other, i % 2);
        }
    }
    for (int i = 0; i < count; i++)
        finish(&messages[i], &requests[i]);
}

/* One counter is guarded by the lock, and the other is updated atomically. */
static void count_in_epochs(int round)
{
    static MPI_Win window;
    static long counters[2];
    if (round == 0)
        MPI_Win_create(counters, sizeof counters, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD,
                       &window);
    for (int i = 0; i < BURST * size; i++) {
        long value, one = 1;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, i % size, 0, window);
        MPI_Get(&value, 1, MPI_LONG, i % size, 0, 1, MPI_LONG, window);
        MPI_Win_flush(i % size, window);
        value++;
        MPI_Put(&value, 1, MPI_LONG, i % size, 0, 1, MPI_LONG, window);
        MPI_Win_unlock(i % size, window);
        MPI_Win_lock(MPI_LOCK_SHARED, i % size, 0, window);
        MPI_Accumulate(&one, 1, MPI_LONG, i % size, 1, 1, MPI_LONG, MPI_SUM, window);
        MPI_Win_unlock(i % size, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    CHECK_EQUAL(counters[0], (round + 1) * BURST * size);
    CHECK_EQUAL(counters[1], counters[0]);
    MPI_Win_unlock(rank, window);
}

static void keep_up(void (*do_round)(int round))
{
    CHECK(size <= RANK_LIMIT);
    for (int round = 0, stop = 0; !stop; round++) {
        do_round(round);
        stop = access("stop", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        if (rank == 0) {
            FILE *rounds = fopen("rounds", "a");
            CHECK(rounds && fputc('.', rounds) != EOF && fclose(rounds) == 0);
        }
    }
}

static void pass_message(const char *length, bool sending)
{
    static uint64_t counts[2];
    struct checked_message message = {
        .size = (int)strtol(length, NULL, 10), .stride = 1, .key = counts[sending]++};
    MPI_Request request = start(&message, (rank + (sending ? 1 : size - 1)) % size, sending);
    finish(&message, &request);
}

static void take_step(const char *action)
{
    const char *argument = action + strcspn(action, " ");
    if (strncmp(action, "send", 4) == 0 || strncmp(action, "receive", 7) == 0)
        pass_message(argument, *action == 's');
    else if (strncmp(action, "run", 3) == 0)
        CHECK_EQUAL(system(argument), 0); // NOLINT(cert-env33-c)
    else if (strcmp(action, "barrier") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    else if (strcmp(action, "traffic") == 0)
        keep_up(exchange_bursts);
    else if (strcmp(action, "epochs") == 0)
        keep_up(count_in_epochs);
    else
        CHECK_FAIL("no such step: %s", action);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 1; i < argc; i++)
        if (*argv[i] == '*' || *argv[i] - '0' == rank)
            take_step(argv[i] + 2);
    return MPI_Finalize();
}
