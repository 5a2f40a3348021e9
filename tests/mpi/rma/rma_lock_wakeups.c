/* Releasing a lock wakes only its next holders, and every one of those, also where several threads
 * of a rank sleep.
 * ranks: 12
 * with: WEFT_SPIN_TIME=0 5
 * labels: threads */
#include "rma_windows.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 3, TURNS = 10 };

static int rank, size;
static struct test_window window;

static void increment(int target, int microseconds)
{
    int value;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
    MPI_Get(&value, 1, MPI_INT, target, 0, 1, MPI_INT, window.win);
    MPI_Win_flush(target, window.win);
    usleep(microseconds);
    value++;
    MPI_Put(&value, 1, MPI_INT, target, 0, 1, MPI_INT, window.win);
    MPI_Win_unlock(target, window.win);
}

static void count_wakeups(void)
{
    int index;
    unsigned long long wakeups;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    CHECK_EQUAL(MPI_T_pvar_get_index("rma_lock_wakeups", MPI_T_PVAR_CLASS_COUNTER, &index), 0);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
    MPI_T_pvar_start(session, handle);
    MPI_Barrier(MPI_COMM_WORLD);
    increment(0, 20000);
    CHECK_EQUAL(MPI_T_pvar_read(session, handle, &wakeups), 0);
    CHECK(wakeups <= 1);
    MPI_T_pvar_session_free(&session);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The window's first exclusive request finds MPI_Win_lock_all's holders, who use no target. */
static void wait_for_lock_all(void)
{
    if (rank > 0)
        MPI_Win_lock_all(0, window.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        increment(size - 1, 0);
    } else {
        usleep(50000);
        MPI_Win_sync(window.win);
        CHECK_EQUAL(*(int *)window.memory, 0);
        MPI_Win_unlock_all(window.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void *take_turns(void *thread)
{
    int target = 1 + (int)(intptr_t)thread;
    for (int turn = 0; turn < TURNS; turn++) {
        increment(target, 300);
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window.win);
        usleep(300);
        MPI_Win_unlock(target, window.win);
    }
    return NULL;
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    window = open_window(ALLOCATED, sizeof(int));
    wait_for_lock_all();
    count_wakeups();
    pthread_t threads[THREADS];
    for (intptr_t thread = 0; thread < THREADS; thread++)
        CHECK_EQUAL(pthread_create(&threads[thread], NULL, take_turns, (void *)thread), 0);
    for (int thread = 0; thread < THREADS; thread++)
        pthread_join(threads[thread], NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window.win);
    CHECK_EQUAL(*(int *)window.memory, rank == 0         ? size
                                       : rank <= THREADS ? size * TURNS
                                                         : rank == size - 1);
    MPI_Win_unlock(rank, window.win);
    close_window(&window);
    MPI_T_finalize();
    return MPI_Finalize();
}
