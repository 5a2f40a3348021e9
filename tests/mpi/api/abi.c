/* Everything whose value or layout differs between ABIs. test_abi.py also builds this program with
 * the peers' headers, so it keeps to MPI-3.1.
 * ranks: 1 3
 * errs: types */
#include "check.h"

#include <mpi.h>

static int rank, size;

static int class_of(int code)
{
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}

static void test_wildcards_and_statuses(void)
{
    int sent[3] = {rank, 2, 3}, received[5], count, flag;
    MPI_Status status = {.MPI_ERROR = 77};
    MPI_Sendrecv(sent, 3, MPI_INT, (rank + 1) % size, 9, received, 5, MPI_INT, MPI_ANY_SOURCE,
                 MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(status.MPI_SOURCE, (rank + size - 1) % size);
    CHECK_EQUAL(status.MPI_TAG, 9);
    CHECK_EQUAL(status.MPI_ERROR, 77);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, 3);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    CHECK_EQUAL(count, MPI_UNDEFINED);

    MPI_Recv(received, 5, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    CHECK_EQUAL(status.MPI_SOURCE, MPI_PROC_NULL);
    CHECK_EQUAL(status.MPI_TAG, MPI_ANY_TAG);

    MPI_Count huge = (INT64_C(5) << 32) + 0x80000001, elements;
    MPI_Status_set_elements_x(&status, MPI_BYTE, huge);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Fint fortran[8];
    MPI_Status copy;
    MPI_Status_c2f(&status, fortran);
    MPI_Status_f2c(fortran, &copy);
    MPI_Get_elements_x(&copy, MPI_BYTE, &elements);
    CHECK_EQUAL(elements, huge);
    MPI_Get_count(&copy, MPI_BYTE, &count);
    CHECK_EQUAL(count, MPI_UNDEFINED);
    MPI_Test_cancelled(&copy, &flag);
    CHECK(flag);
}

static void check_empty(MPI_Status *status)
{
    CHECK(status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG);
    CHECK_EQUAL(status->MPI_ERROR, MPI_SUCCESS);
    *status = (MPI_Status){.MPI_ERROR = 77};
}

static void test_null_and_inactive_requests_give_an_empty_status(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status status = {.MPI_ERROR = 77};
    int flag, position;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Wait(&requests[i], &status);
        check_empty(&status);
        MPI_Test(&requests[i], &flag, &status);
        check_empty(&status);
        MPI_Request_get_status(requests[i], &flag, &status);
        check_empty(&status);
    }
    MPI_Testany(2, requests, &position, &flag, &status);
    check_empty(&status);
    MPI_Request_free(&requests[1]);
}

/* There are more requests than an entry point has room for on its stack. */
static void test_arrays_of_requests(void)
{
    enum { PAIRS = 400 };
    static MPI_Request requests[2 * PAIRS];
    static MPI_Status statuses[2 * PAIRS];
    static int sent[PAIRS], received[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        sent[i] = 7 * i;
        statuses[i].MPI_ERROR = 77;
        MPI_Irecv(&received[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
        MPI_Isend(&sent[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[PAIRS + i]);
    }
    MPI_Waitall(2 * PAIRS, requests, statuses);
    for (int i = 0; i < PAIRS; i++) {
        CHECK(requests[i] == MPI_REQUEST_NULL && requests[PAIRS + i] == MPI_REQUEST_NULL);
        CHECK_EQUAL(received[i], 7 * i);
        CHECK_EQUAL(statuses[i].MPI_TAG, i);
        CHECK_EQUAL(statuses[i].MPI_ERROR, MPI_SUCCESS);
    }
    MPI_Waitall(2 * PAIRS, requests, MPI_STATUSES_IGNORE);
    int position;
    statuses[0].MPI_ERROR = 77;
    MPI_Waitany(2, requests, &position, &statuses[0]);
    CHECK(position == MPI_UNDEFINED && statuses[0].MPI_ERROR == MPI_SUCCESS);

    MPI_Irecv(&received[0], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    MPI_Irecv(&received[1], 1, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[1]);
    MPI_Send(sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Send(sent, 2, MPI_INT, 0, 1, MPI_COMM_SELF);
    CHECK_EQUAL(class_of(MPI_Waitall(2, requests, statuses)), MPI_ERR_IN_STATUS);
    CHECK_EQUAL(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_EQUAL(class_of(statuses[1].MPI_ERROR), MPI_ERR_TRUNCATE);
}

static void multiply(void *in, void *inout, int *length, MPI_Datatype *type)
{
    CHECK(*type == MPI_LONG);
    for (int i = 0; i < *length; i++)
        ((long *)inout)[i] *= ((long *)in)[i];
}

static void test_collectives(void)
{
    long value = 2;
    MPI_Op op;
    MPI_Op_create(multiply, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_LONG, op, MPI_COMM_WORLD);
    CHECK_EQUAL(value, 1 << size);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);

    /* What is significant only at the root may be anything elsewhere. */
    int gathered[3] = {0}, counts[3] = {1, 1, 1}, places[3] = {0, 1, 2};
    if (rank == 0)
        MPI_Gatherv(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, gathered, counts, places, MPI_INT, 0,
                    MPI_COMM_WORLD);
    else
        MPI_Gatherv(&rank, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
    CHECK(rank != 0 || gathered[size - 1] == size - 1);
}

static void test_constants_in_arrays(void)
{
    int sizes[] = {40, 60}, grid[] = {1, 1};
    int distributions[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
    int arguments[] = {7, MPI_DISTRIBUTE_DFLT_DARG};
    MPI_Datatype type, inner;
    MPI_Type_create_darray(1, 0, 2, sizes, distributions, arguments, grid, MPI_ORDER_FORTRAN,
                           MPI_SHORT, &type);
    int integers[12], integer_count, address_count, type_count, combiner;
    MPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &combiner);
    CHECK_EQUAL(combiner, MPI_COMBINER_DARRAY);
    MPI_Type_get_contents(type, 12, 0, 1, integers, NULL, &inner);
    CHECK(memcmp(&integers[5], distributions, sizeof distributions) == 0);
    CHECK(memcmp(&integers[7], arguments, sizeof arguments) == 0);
    CHECK_EQUAL(integers[11], MPI_ORDER_FORTRAN);
    CHECK(inner == MPI_SHORT);
    MPI_Type_free(&type);

    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    int ranks[] = {MPI_PROC_NULL, 0}, translated[2], comparison;
    MPI_Group_translate_ranks(group, 2, ranks, MPI_GROUP_EMPTY, translated);
    CHECK(translated[0] == MPI_PROC_NULL && translated[1] == MPI_UNDEFINED);
    MPI_Group_compare(group, MPI_GROUP_EMPTY, &comparison);
    CHECK_EQUAL(comparison, MPI_UNEQUAL);
    MPI_Group_free(&group);
}

static void test_topologies(void)
{
    MPI_Comm comm;
    int kind, sources, destinations, weighted;
    MPI_Topo_test(MPI_COMM_WORLD, &kind);
    CHECK_EQUAL(kind, MPI_UNDEFINED);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &rank, MPI_UNWEIGHTED, 1, &rank,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
    MPI_Topo_test(comm, &kind);
    CHECK_EQUAL(kind, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, &sources, &destinations, &weighted);
    CHECK(!weighted);
    MPI_Comm_free(&comm);
}

static int predefined(int keyval)
{
    int *value, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &flag);
    CHECK(flag);
    return *value;
}

static int deletion_result;

static int on_delete(MPI_Comm comm, int keyval, void *value, void *extra_state)
{
    (void)keyval;
    int comm_size;
    MPI_Comm_size(comm, &comm_size);
    CHECK(comm_size == size && value == &rank && extra_state == &size);
    return deletion_result;
}

static void test_attributes(void)
{
    CHECK(predefined(MPI_TAG_UB) >= 32767);
    CHECK_EQUAL(predefined(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQUAL(predefined(MPI_IO), MPI_ANY_SOURCE);

    int keyval, flag, *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, on_delete, &keyval, &size);
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_get_attr(copy, keyval, &value, &flag);
    CHECK(flag && value == &rank);
    const int results[] = {MPI_ERR_SPAWN, -5, 5000};
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        deletion_result = results[i];
        MPI_Comm_set_attr(copy, keyval, &rank);
        CHECK_EQUAL(MPI_Comm_delete_attr(copy, keyval), results[i]);
    }
    deletion_result = MPI_SUCCESS;
    MPI_Comm_free(&copy);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval);
    MPI_Comm_free_keyval(&keyval);
    CHECK_EQUAL(keyval, MPI_KEYVAL_INVALID);
}

static MPI_Comm handled_comm;
static int handled_code;

static void on_error(MPI_Comm *comm, int *code, ...)
{
    handled_comm = *comm;
    handled_code = *code;
}

static void test_errors(void)
{
    int error_class, code, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&error_class);
    CHECK(error_class > MPI_ERR_LASTCODE && predefined(MPI_LASTUSEDCODE) >= error_class);
    MPI_Add_error_code(error_class, &code);
    CHECK_EQUAL(class_of(code), error_class);
    MPI_Add_error_string(code, "out of yarn");
    MPI_Error_string(code, text, &length);
    CHECK_TEXT(text, "out of yarn");

    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    CHECK(handled_comm == MPI_COMM_WORLD && handled_code == code);
    CHECK_EQUAL(class_of(MPI_Bcast(text, 1, MPI_CHAR, size, MPI_COMM_WORLD)), MPI_ERR_ROOT);
    CHECK_EQUAL(class_of(handled_code), MPI_ERR_ROOT);
    MPI_Errhandler_free(&handler);
}

static void test_windows(void)
{
    int *base, *flavor, *model, flag, old = -1;
    MPI_Aint *bytes;
    MPI_Win window;
    MPI_Win_allocate(sizeof *base, sizeof *base, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &flavor, &flag);
    MPI_Win_get_attr(window, MPI_WIN_MODEL, &model, &flag);
    MPI_Win_get_attr(window, MPI_WIN_SIZE, &bytes, &flag);
    CHECK(*flavor == MPI_WIN_FLAVOR_ALLOCATE && *model == MPI_WIN_UNIFIED);
    CHECK_EQUAL(*bytes, sizeof *base);
    *base = rank;
    MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, size - 1, MPI_MODE_NOCHECK, window);
    MPI_Fetch_and_op(NULL, &old, MPI_INT, size - 1, 0, MPI_NO_OP, window);
    MPI_Put(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window);
    MPI_Win_unlock(size - 1, window);
    CHECK_EQUAL(old, size - 1);
    MPI_Win_free(&window);
}

static void test_files(void)
{
    int wanted = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, mode;
    MPI_Offset position;
    MPI_File file;
    CHECK_EQUAL(MPI_File_open(MPI_COMM_WORLD, "abi.data", wanted, MPI_INFO_NULL, &file),
                MPI_SUCCESS);
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file);
    MPI_File_get_amode(file, &mode);
    CHECK_EQUAL(mode, wanted);
    MPI_File_set_size(file, 10);
    MPI_File_seek(file, -3, MPI_SEEK_END);
    MPI_File_seek(file, 1, MPI_SEEK_CUR);
    MPI_File_get_position(file, &position);
    CHECK_EQUAL(position, 8);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
    CHECK_EQUAL(
        class_of(MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file)),
        MPI_ERR_NO_SUCH_FILE);
}

static void test_tool_constants(void)
{
    int provided, count, verbosity, binding, scope;
    CHECK_EQUAL(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_FUNNELED, &provided);
    MPI_T_cvar_get_info(0, NULL, NULL, &verbosity, NULL, NULL, NULL, NULL, &binding, &scope);
    CHECK(verbosity == MPI_T_VERBOSITY_USER_BASIC && binding == MPI_T_BIND_NO_OBJECT);
    CHECK_EQUAL(scope, MPI_T_SCOPE_ALL_EQ);
    MPI_T_pvar_session session;
    MPI_T_pvar_session_create(&session);
    CHECK_EQUAL(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
    MPI_T_finalize();
}

static void test_string_limit(void)
{
    char name[200] = "", *result = check_allocate(MPI_MAX_OBJECT_NAME);
    int length;
    memset(name, 'x', sizeof name - 1);
    MPI_Comm_set_name(MPI_COMM_SELF, name);
    MPI_Comm_get_name(MPI_COMM_SELF, result, &length);
    CHECK_EQUAL(length, MPI_MAX_OBJECT_NAME - 1);
    CHECK_EQUAL(strlen(result), length);
    free(result);
}

#define CHECK_ROUND_TRIP(Kind, handle) CHECK(MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle)) == (handle))

static void test_fortran_handles(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    CHECK_ROUND_TRIP(Comm, comm);
    CHECK_ROUND_TRIP(Comm, MPI_COMM_NULL);
    CHECK_ROUND_TRIP(Type, MPI_DOUBLE_INT);
    CHECK_ROUND_TRIP(Op, MPI_MAXLOC);
    CHECK_ROUND_TRIP(Group, MPI_GROUP_EMPTY);
    CHECK_ROUND_TRIP(Info, MPI_INFO_ENV);
    CHECK_ROUND_TRIP(Errhandler, MPI_ERRORS_RETURN);
    CHECK_ROUND_TRIP(Message, MPI_MESSAGE_NO_PROC);
    CHECK_ROUND_TRIP(Request, MPI_REQUEST_NULL);
    CHECK_ROUND_TRIP(Win, MPI_WIN_NULL);
    CHECK_ROUND_TRIP(File, MPI_FILE_NULL);
    MPI_Comm_free(&comm);
}

int main(void)
{
    int provided, length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &length);
    CHECK_CONTAINS(version, "Weft");
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    CHECK(provided == MPI_THREAD_SERIALIZED || provided == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    test_wildcards_and_statuses();
    test_collectives();
    test_constants_in_arrays();
    test_topologies();
    test_windows();
    test_files();
    test_tool_constants();
    test_string_limit();
    test_fortran_handles();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_null_and_inactive_requests_give_an_empty_status();
    test_arrays_of_requests();
    test_attributes();
    test_errors();
    MPI_Finalize();
}
