/* Error handlers, classes, codes and strings.
 * ranks: 1 */
#include "check.h"

#include <mpi.h>

static MPI_Comm last_comm;
static int last_code, calls;

static void record(MPI_Comm *comm, int *code, ...)
{
    last_comm = *comm;
    last_code = *code;
    calls++;
}

static const char *string_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_EQUAL(MPI_Error_string(code, text, &length), MPI_SUCCESS);
    CHECK_EQUAL(length, strlen(text));
    return text;
}

static int class_of(int code)
{
    int result;
    CHECK_EQUAL(MPI_Error_class(code, &result), MPI_SUCCESS);
    return result;
}

static int last_used_code(void)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &found);
    CHECK(found);
    return *value;
}

static void test_handlers(void)
{
    MPI_Errhandler handler, held;
    MPI_Comm parent, child;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &held);
    CHECK(held == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&held);
    MPI_Comm_create_errhandler(record, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_free(&parent);

    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_INT, 99, 0, child), MPI_ERR_RANK);
    CHECK(calls == 1 && last_comm == child && last_code == MPI_ERR_RANK);
    CHECK_EQUAL(MPI_Comm_call_errhandler(child, MPI_ERR_IO), MPI_SUCCESS);
    CHECK(calls == 2 && last_code == MPI_ERR_IO);

    MPI_Comm_get_errhandler(child, &held);
    MPI_Comm_free(&child);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, held);
    MPI_Errhandler_free(&held);
    CHECK_EQUAL(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK(calls == 3 && last_comm == MPI_COMM_SELF);

    CHECK_CONTAINS(string_of(MPI_ERR_RANK), "MPI_Send");
    CHECK_CONTAINS(string_of(MPI_ERR_RANK), "99");
    CHECK_TEXT(string_of(MPI_ERR_ROOT), "MPI_ERR_ROOT: the root is not valid");
}

static void clear_error(MPI_Comm *comm, int *code, ...)
{
    CHECK(*comm == MPI_COMM_SELF);
    *code = *code == MPI_ERR_RANK ? MPI_SUCCESS : MPI_ERR_QUOTA;
}

static void test_handler_that_changes_the_code(void)
{
    MPI_Errhandler handler, before;
    MPI_Comm_get_errhandler(MPI_COMM_SELF, &before);
    MPI_Comm_create_errhandler(clear_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_SELF), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Send(NULL, -1, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_ERR_QUOTA);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, before);
    MPI_Errhandler_free(&handler);
    MPI_Errhandler_free(&before);
}

static void test_removed_forms(void)
{
    MPI_Errhandler handler, held;
    MPI_Errhandler_create(record, &handler);
    MPI_Errhandler_set(MPI_COMM_WORLD, handler);
    MPI_Errhandler_get(MPI_COMM_WORLD, &held);
    CHECK(held == handler);
    MPI_Errhandler_free(&held);
    MPI_Errhandler_free(&handler);
    MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OP);
    CHECK(last_comm == MPI_COMM_WORLD && last_code == MPI_ERR_OP);
}

static void test_added_codes(void)
{
    int class, code, under_predefined, again;
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
    MPI_Add_error_class(&class);
    CHECK(class > MPI_ERR_LASTCODE && last_used_code() == class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_code(MPI_ERR_IO, &under_predefined);
    CHECK(class_of(class) == class && class_of(code) == class);
    CHECK_EQUAL(class_of(under_predefined), MPI_ERR_IO);
    CHECK_TEXT(string_of(code), "");
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "the mesh is torn");
    CHECK_TEXT(string_of(code), "the mesh is torn");
    MPI_Comm_call_errhandler(MPI_COMM_SELF, code);
    CHECK_EQUAL(last_code, code);

    CHECK_EQUAL(MPI_Add_error_string(MPI_ERR_IO, "mine"), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Add_error_code(code, &again), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Remove_error_class(class), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Remove_error_code(class), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Remove_error_code(code), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Error_class(code, &again), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Remove_error_class(class), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Remove_error_code(under_predefined), MPI_SUCCESS);
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
}

int main(void)
{
#ifdef MPI_ABI_VERSION
    const int last = MPI_ERR_ABI;
#else /* the peers' later classes have gaps between them */
    const int last = MPI_ERR_RMA_SYNC;
#endif
    for (int code = MPI_SUCCESS; code <= last; code++) {
        CHECK_EQUAL(class_of(code), code);
        CHECK_CONTAINS(string_of(code), "MPI_");
    }
    MPI_Init(NULL, NULL);
    test_handlers();
    test_handler_that_changes_the_code();
    test_removed_forms();
    test_added_codes();
    MPI_Finalize();
}
