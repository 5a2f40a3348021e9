/* Contended updates and locks lose nothing, whatever the type, and a target that makes no MPI call
 * still serves them.
 * ranks: 1 2 4
 * with: WEFT_SPIN_TIME=0 3
 * labels: threads */
#include "rma_windows.h"

#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

enum { ROUNDS = 150, ROW = 600, THREADS = 3 };

struct located {
    double value;
    int index;
};

struct memory {
    int64_t row[ROW];
    int64_t tickets, guarded, done;
    double real;
    long double wide;
    struct located best[2];
    short half;
    unsigned char byte, misaligned[sizeof(int)];
};

static int rank, size;
static struct test_window window;

#define AT(target, member)                                                                         \
    (target), window.starts[target] + (MPI_Aint)offsetof(struct memory, member)

/* Updates of one word meet updates of the whole row that it is in. */
static void *contend(void *unused)
{
    int64_t ones[ROW], before, previous = -1;
    for (int i = 0; i < ROW; i++)
        ones[i] = 1;
    MPI_Win win = window.win;
    for (int round = 0; round < ROUNDS; round++) {
        struct located best[2] = {{round, rank}, {-round, rank}};
        MPI_Fetch_and_op(ones, &before, MPI_INT64_T, AT(0, row[ROW / 2]), MPI_SUM, win);
        MPI_Accumulate(ones, ROW, MPI_INT64_T, AT(0, row), ROW, MPI_INT64_T, MPI_SUM, win);
        double real = 1;
        long double wide = 1;
        short half = 1;
        unsigned char byte = 1;
        int whole = 1;
        MPI_Accumulate(&real, 1, MPI_DOUBLE, AT(0, real), 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(&wide, 1, MPI_LONG_DOUBLE, AT(0, wide), 1, MPI_LONG_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(&half, 1, MPI_SHORT, AT(0, half), 1, MPI_SHORT, MPI_SUM, win);
        MPI_Accumulate(&byte, 1, MPI_UINT8_T, AT(0, byte), 1, MPI_UINT8_T, MPI_SUM, win);
        MPI_Accumulate(&whole, 1, MPI_INT, AT(0, misaligned), 1, MPI_INT, MPI_SUM, win);
        MPI_Accumulate(best, 2, MPI_DOUBLE_INT, AT(0, best), 2, MPI_DOUBLE_INT, MPI_MAXLOC, win);
        MPI_Win_flush(0, win);
        CHECK(before > previous);
        previous = before;
        for (int64_t seen = 0, guess = -1, next; seen != guess;) {
            guess = seen;
            next = guess + 1;
            MPI_Compare_and_swap(&next, &guess, &seen, MPI_INT64_T, AT(0, tickets), win);
            MPI_Win_flush_local(0, win);
        }
    }
    return unused;
}

static void test_contention(void)
{
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, window.win);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, contend, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(MPI_COMM_WORLD);
    const struct memory *memory = window.memory;
    int total = rank == 0 ? size * THREADS * ROUNDS : 0, misaligned;
    for (int i = 0; i < ROW; i++)
        CHECK_EQUAL(memory->row[i], i == ROW / 2 ? 2 * total : total);
    memcpy(&misaligned, memory->misaligned, sizeof misaligned);
    CHECK(memory->real == total && memory->wide == total && memory->half == total);
    CHECK(memory->tickets == total && memory->byte == total % 256 && misaligned == total);
    CHECK(memory->best[0].value == (rank == 0 ? ROUNDS - 1 : 0) && memory->best[0].index == 0);
}

/* Writers pass through odd values, which readers must never see. */
static void test_exclusion(void)
{
    int last = size - 1;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t value;
        MPI_Win_lock(round % 3 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, last, 0, window.win);
        MPI_Get(&value, 1, MPI_INT64_T, AT(last, guarded), 1, MPI_INT64_T, window.win);
        MPI_Win_flush(last, window.win);
        CHECK_EQUAL(value % 2, 0);
        for (int step = 0; step < 2 && round % 3; step++) {
            value++;
            MPI_Put(&value, 1, MPI_INT64_T, AT(last, guarded), 1, MPI_INT64_T, window.win);
            MPI_Win_flush(last, window.win);
        }
        if (round == ROUNDS / 2)
            usleep(10000); /* long enough for the others to fall asleep */
        MPI_Win_unlock(last, window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == last)
        CHECK_EQUAL(((struct memory *)window.memory)->guarded, size * ROUNDS * 2 / 3 * 2);
}

/* The unified model lets a program watch its window, though to a sanitizer that is a race. */
__attribute__((no_sanitize("thread"), noinline)) static int64_t count_done(void)
{
    return ((volatile struct memory *)window.memory)->done;
}

static void test_computing_target(void)
{
    int64_t one = 1;
    if (rank == 0) {
        while (count_done() < size - 1)
            usleep(1000);
        return;
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
    MPI_Accumulate(&one, 1, MPI_INT64_T, AT(0, done), 1, MPI_INT64_T, MPI_SUM, window.win);
    MPI_Win_unlock(0, window.win);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (enum flavor flavor = CREATED; flavor <= ALLOCATED; flavor++) {
        window = open_window(flavor, sizeof(struct memory));
        test_contention();
        test_exclusion();
        test_computing_target();
        close_window(&window);
    }
    return MPI_Finalize();
}
