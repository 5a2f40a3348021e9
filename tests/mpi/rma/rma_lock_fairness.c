/* An exclusive lock is granted while MPI_Win_lock_all epochs overlap without a pause, and epochs
 * that wait for each other still get on while an exclusive request waits for them.
 * ranks: 4
 * with: WEFT_TRANSPORTS=self,test TEST_OFFLOAD=1
 * with: WEFT_TRANSPORTS=self,test TEST_OFFLOAD=accesses */
#include "rma_windows.h"

#include <unistd.h>

enum { TARGET, WRITER, FIRST_READER, MOST_EPOCHS = 4000, HANDOVERS = 40 };

static int rank;

static void write_one(const struct test_window *window)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window->win);
    MPI_Put(&(int){1}, 1, MPI_INT, TARGET, window->starts[TARGET], 1, MPI_INT, window->win);
    MPI_Win_unlock(TARGET, window->win);
}

static int begin_reading(const struct test_window *window)
{
    int value;
    MPI_Win_lock_all(0, window->win);
    MPI_Get(&value, 1, MPI_INT, TARGET, window->starts[TARGET], 1, MPI_INT, window->win);
    MPI_Win_flush(TARGET, window->win);
    return value;
}

static void notify(int other, int value)
{
    MPI_Send(&value, 1, MPI_INT, other, 0, MPI_COMM_WORLD);
}

static int wait_for_notice(int other)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

/* The readers take turns. Each keeps its epoch until the other has begun the next, or else for
 * `timeout_ms` milliseconds if that is positive. Gives the last value read. */
static int read_in_turns(const struct test_window *window, int epochs, int timeout_ms)
{
    int other = rank ^ 1, value = 0;
    for (int epoch = rank - FIRST_READER; epoch < epochs && !value; epoch += 2) {
        if (epoch > 0 && (value = wait_for_notice(other)))
            break;
        value = begin_reading(window) && epoch < epochs - 1; /* the last overlaps no other */
        if (epoch == 0)
            notify(WRITER, 0);
        if (epoch < epochs - 1)
            notify(other, value);
        bool is_followed = !value && epoch < epochs - 2;
        for (int waited = 0, begun = 0; is_followed && !begun && waited != timeout_ms; waited++) {
            usleep(1000);
            MPI_Iprobe(other, 0, MPI_COMM_WORLD, &begun, MPI_STATUS_IGNORE);
        }
        MPI_Win_unlock_all(window->win);
    }
    return value;
}

static int run_case(enum flavor flavor, int epochs, int timeout_ms)
{
    struct test_window window = open_window(flavor, sizeof(int));
    int value = 0;
    if (rank == WRITER) {
        wait_for_notice(FIRST_READER);
        write_one(&window);
    } else if (rank >= FIRST_READER) {
        value = read_in_turns(&window, epochs, timeout_ms);
    }
    close_window(&window);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (enum flavor flavor = CREATED; flavor < FLAVORS; flavor++) {
        CHECK_EQUAL(run_case(flavor, MOST_EPOCHS, 100), 1);
        if (flavor != ALLOCATED) /* whose locks are all taken at once, in the order of arrival */
            run_case(flavor, HANDOVERS, -1);
    }
    return MPI_Finalize();
}
