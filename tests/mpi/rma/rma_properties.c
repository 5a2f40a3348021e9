/* Windows' attributes, names, hints and error handlers, shared and dynamic memory, and the
 * large-count calls.
 * ranks: 1 3 */
#include "rma_windows.h"

static int rank, size, right, deletions, raised;

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    return found ? value : NULL;
}

static int count_deletion(MPI_Win win, int key, void *value, void *state)
{
    (void)key;
    CHECK(win != MPI_WIN_NULL && value == &rank && state == &size);
    deletions++;
    return MPI_SUCCESS;
}

static void note_error(MPI_Win *win, int *code, ...)
{
    CHECK(*win != MPI_WIN_NULL);
    raised = class_of(*code);
}

static void test_attributes_and_names(void)
{
    static double memory[4];
    char name[MPI_MAX_OBJECT_NAME];
    int key, length;
    MPI_Win win;
    MPI_Win_create_c(memory, sizeof memory, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(attribute(win, MPI_WIN_BASE) == memory);
    CHECK_EQUAL(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), sizeof memory);
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_DISP_UNIT), 8);
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_CREATE);
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);

    /* MPI_PROC_NULL stands for rank 0, whose part no other rank can reach. */
    MPI_Aint bytes;
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &(int){0}, &(void *){NULL});
    CHECK_EQUAL(bytes, rank == 0 ? sizeof memory : 0);

    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, &size);
    MPI_Win_set_attr(win, key, &rank);
    CHECK(attribute(win, key) == &rank);
    MPI_Win_delete_attr(win, key);
    CHECK(!attribute(win, key) && deletions == 1);
    MPI_Win_set_attr(win, key, &rank);
    MPI_Win_free_keyval(&key);

    MPI_Win_get_name(win, name, &length);
    CHECK_EQUAL(length, 0);
    MPI_Win_set_name(win, "halo");
    MPI_Win_get_name(win, name, &length);
    CHECK_TEXT(name, "halo");

    MPI_Errhandler handler;
    MPI_Win_get_errhandler(win, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_call_errhandler(win, MPI_ERR_OTHER);
    CHECK_EQUAL(raised, MPI_ERR_OTHER);
    MPI_Win_set_attr(win, MPI_WIN_BASE, NULL);
    CHECK_EQUAL(raised, MPI_ERR_KEYVAL);
    MPI_Win_free(&win);
    CHECK_EQUAL(deletions, 2);
}

static void check_hint(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64] = "unset";
    int length = sizeof value, found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK_TEXT(value, expected);
    MPI_Info_free(&info);
}

static void test_hints(void)
{
    MPI_Info info;
    MPI_Win win;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Info_set(info, "accumulate_ordering", "rar,waw");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Info_set(info, "colour", "blue");
    MPI_Win_allocate_c(10, 1, info, MPI_COMM_WORLD, &memory, &win);
    CHECK_EQUAL((uintptr_t)memory % 65536, 0);
    check_hint(win, "no_locks", "true");
    check_hint(win, "accumulate_ops", "same_op_no_op");
    check_hint(win, "colour", "unset");
    MPI_Info_set(info, "no_locks", "false");
    MPI_Info_set(info, "accumulate_ordering", "rar,");
    MPI_Win_set_info(win, info);
    check_hint(win, "no_locks", "false");
    check_hint(win, "accumulate_ordering", "rar,waw");
    MPI_Info_free(&info);
    MPI_Win_free(&win);
}

/* Rank r has r words, so rank 0 has none. */
static void test_shared_memory(void)
{
    MPI_Comm host;
    MPI_Win win;
    MPI_Aint bytes, unit;
    int local_rank, local_size, small_unit, *own, *all, *part;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_size(host, &local_size);
    MPI_Win_allocate_shared(local_rank * sizeof(int), sizeof(int), MPI_INFO_NULL, host, &own, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &small_unit, &all);
    CHECK_EQUAL(bytes, local_size > 1 ? sizeof(int) : 0);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int i = 0; i < local_rank; i++)
        own[i] = local_rank;
    MPI_Win_sync(win);
    MPI_Barrier(host);
    MPI_Win_sync(win);
    for (int other = 1; other < local_size; all += other++) {
        MPI_Win_shared_query_c(win, other, &bytes, &unit, &part);
        CHECK(part == all && bytes == other * unit && unit == sizeof(int));
        CHECK_EQUAL(part[other - 1], other);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared_c(3 * local_rank, 1, info, host, &own, &win);
    MPI_Win_shared_query_c(win, 0, &bytes, &unit, &part);
    CHECK(bytes == 0 && !part);
    CHECK_EQUAL((uintptr_t)own % 64, 0);
    check_hint(win, "alloc_shared_noncontig", "true");
    MPI_Win_free(&win);
    MPI_Info_free(&info);
    MPI_Comm_free(&host);
}

/* One access spans regions that touch, and regions that do not. */
static void test_dynamic_memory(void)
{
    static int memory[6];
    int values[] = {1, 2, 3};
    MPI_Win win;
    MPI_Aint own, there;
    MPI_Datatype scattered;
    MPI_Type_create_indexed_block(3, 1, (int[]){0, 1, 5}, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_attach(win, &memory[5], sizeof(int)) == MPI_SUCCESS &&
          MPI_Win_attach(win, &memory[0], sizeof(int)) == MPI_SUCCESS &&
          MPI_Win_attach(win, &memory[1], sizeof(int)) == MPI_SUCCESS &&
          MPI_Win_attach(win, NULL, 0) == MPI_SUCCESS);
    MPI_Get_address(memory, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, (rank + size - 1) % size, 0, &there, 1, MPI_AINT, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
    CHECK_EQUAL(MPI_Put(values, 3, MPI_INT, right, there, 1, scattered, win), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Win_fence(0, win), MPI_SUCCESS);
    CHECK(memory[0] == 1 && memory[1] == 2 && memory[5] == 3);
    CHECK_EQUAL(MPI_Win_detach(win, &memory[5]), MPI_SUCCESS);
    MPI_Win_fence(0, win);
    int error = MPI_Put(values, 3, MPI_INT, right, there, 1, scattered, win);
    int later = MPI_Win_fence(0, win);
    CHECK_EQUAL(class_of(error ? error : later), MPI_ERR_RMA_RANGE);
    MPI_Win_free(&win);
    MPI_Type_free(&scattered);
}

static void test_large_counts(void)
{
    int *memory, one = 1, got[4];
    MPI_Win win;
    MPI_Request requests[4];
    MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
    MPI_Put_c(&one, 1, MPI_INT, right, 0, 1, MPI_INT, win);
    MPI_Rput_c(&one, 1, MPI_INT, right, 1, 1, MPI_INT, win, &requests[0]);
    MPI_Win_flush(right, win);
    MPI_Accumulate_c(&one, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Raccumulate_c(&one, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, win, &requests[1]);
    MPI_Get_accumulate_c(&one, 1, MPI_INT, &got[0], 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Rget_accumulate_c(NULL, 0, MPI_DATATYPE_NULL, &got[1], 1, MPI_INT, right, 0, 1, MPI_INT,
                          MPI_NO_OP, win, &requests[2]);
    MPI_Get_c(&got[2], 1, MPI_INT, right, 1, 1, MPI_INT, win);
    MPI_Rget_c(&got[3], 1, MPI_INT, right, 1, 1, MPI_INT, win, &requests[3]);
    MPI_Win_unlock(right, win);
    MPI_Win_free(&win); /* which the requests outlive */
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    CHECK(got[0] == 3 && got[1] == 4 && got[2] == 1 && got[3] == 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    right = (rank + 1) % size;
    test_attributes_and_names();
    test_hints();
    test_shared_memory();
    test_dynamic_memory();
    test_large_counts();
    return MPI_Finalize();
}
