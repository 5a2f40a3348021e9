/* Nonblocking collective file calls start without the other ranks, aggregate, queue up, and go on
 * while the ranks stay away from MPI.
 * ranks: 2 3
 * labels: threads */
#include "errors.h"

#include <sys/stat.h>
#include <unistd.h>

enum { COUNT = 500, CALLS = 3 };

static int rank, size, values[CALLS][COUNT];

static MPI_File open_interleaved(void)
{
    MPI_File file;
    MPI_Datatype spaced;
    CHECK_WORKS(MPI_File_open(MPI_COMM_WORLD, "data",
                              MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                              MPI_INFO_NULL, &file));
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, spaced, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    return file;
}

/* Each rank starts its calls only after the one before has started all of its own. */
static void write_in_turns(MPI_File file)
{
    MPI_Request requests[CALLS];
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int call = 0; call < CALLS; call++) {
        for (int at = 0; at < COUNT; at++)
            values[call][at] = (call * COUNT + at) * size + rank;
        CHECK_WORKS(MPI_File_iwrite_all(file, values[call], COUNT, MPI_INT, &requests[call]));
    }
    if (rank < size - 1)
        MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    for (struct stat facts = {0}; facts.st_size < (off_t)sizeof values * size; usleep(1000))
        CHECK_EQUAL(stat("data", &facts), 0);
    CHECK_WORKS(MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE));
}

static unsigned long long rounds_in(void (*work)(MPI_File file), MPI_File file)
{
    int index;
    unsigned long long rounds;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    CHECK_WORKS(MPI_T_pvar_get_index("io_rounds", MPI_T_PVAR_CLASS_COUNTER, &index));
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
    MPI_T_pvar_start(session, handle);
    work(file);
    CHECK_WORKS(MPI_T_pvar_read(session, handle, &rounds));
    MPI_T_pvar_session_free(&session);
    return rounds;
}

static void check_values(int call)
{
    for (int at = 0; at < COUNT; at++)
        CHECK_EQUAL(values[call][at], (call * COUNT + at) * size + rank);
}

/* Rank 0's first call is refused, and a blocking call comes before the others have ended. */
static void read_with_a_mistake(MPI_File file)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    memset(values, -1, sizeof values);
    CHECK_FAILS(MPI_File_iread_at_all(file, rank ? 0 : -1, values[0], COUNT, MPI_INT, &requests[0]),
                rank ? MPI_SUCCESS : MPI_ERR_ARG);
    CHECK_WORKS(MPI_File_iread_at_all(file, COUNT, values[1], COUNT, MPI_INT, &requests[1]));
    CHECK_WORKS(
        MPI_File_read_at_all(file, 2 * COUNT, values[2], COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_WORKS(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (int call = rank ? 0 : 1; call < CALLS; call++)
        check_values(call);
}

int main(void)
{
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File file = open_interleaved();
    CHECK_EQUAL(rounds_in(write_in_turns, file), CALLS);
    MPI_File_sync(file);
    read_with_a_mistake(file);
    MPI_File_close(&file);
    MPI_T_finalize();
    return MPI_Finalize();
}
