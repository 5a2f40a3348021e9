/* Rank 0 swaps long and short messages with each of a dozen peers, which want more bounce buffers
 * than a process has. One-way rounds leave all of a pair's on one side.
 * ranks: 13
 * with: WEFT_SHM_SINGLE_COPY=0
 * with: WEFT_SHM_SINGLE_COPY=0 WEFT_SHM_FRAGMENTS_MAX=4 WEFT_SHM_RING_CELLS=4 */
#include "check.h"

#include <mpi.h>

enum { LONGEST = 256 * 1024 / sizeof(uint32_t), MOST_RANKS = 13, ROUNDS = 12 };

static int rank, size;
static uint32_t sent[MOST_RANKS][LONGEST], received[MOST_RANKS][LONGEST];

static uint32_t word_at(int from, int to, int round, int at)
{
    return (uint32_t)((from * MOST_RANKS + to) * ROUNDS + round) * LONGEST + (uint32_t)at;
}

static int length_of(int from, int round)
{
    static const int outward[] = {LONGEST, LONGEST, LONGEST, 0, 1000, LONGEST};
    static const int inward[] = {LONGEST, LONGEST, 0, LONGEST, 30, LONGEST - 1};
    return (from == 0 ? outward : inward)[round % 6];
}

static void exchange(int round)
{
    MPI_Request requests[2 * MOST_RANKS];
    int first = rank == 0, end = rank == 0 ? size : 1, count = 0;
    for (int peer = first; peer < end; peer++) {
        for (int at = 0; at < length_of(rank, round); at++)
            sent[peer][at] = word_at(rank, peer, round, at);
        MPI_Irecv(received[peer], LONGEST, MPI_UINT32_T, peer, 0, MPI_COMM_WORLD,
                  &requests[count++]);
        MPI_Isend(sent[peer], length_of(rank, round), MPI_UINT32_T, peer, 0, MPI_COMM_WORLD,
                  &requests[count++]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int peer = first; peer < end; peer++)
        for (int at = 0; at < length_of(peer, round); at++)
            CHECK_EQUAL(received[peer][at], word_at(peer, rank, round, at));
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST_RANKS);
    for (int round = 0; round < ROUNDS; round++)
        exchange(round);
    return MPI_Finalize();
}
