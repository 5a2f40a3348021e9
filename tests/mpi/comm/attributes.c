/* Attributes on communicators and datatypes, and the order in which their callbacks run.
 * ranks: 2 */
#include "check.h"

#include <mpi.h>

/* Values are letters. A copy adds "+" and the letter to the log, and a deletion "-" and it. */
static char log_text[100];
static const char *refused = "";

static int note(char event, const char *value)
{
    size_t length = strlen(log_text);
    snprintf(log_text + length, sizeof log_text - length, "%c%s", event, value);
    return strcmp(value, refused) == 0 ? MPI_ERR_QUOTA : MPI_SUCCESS;
}

#define CHECK_LOG(expected) (CHECK_TEXT(log_text, expected), log_text[0] = '\0')

static int copy_on_comm(MPI_Comm comm, int key, void *state, void *value, void *copy, int *copied)
{
    CHECK(comm != MPI_COMM_NULL && key != MPI_KEYVAL_INVALID && state == log_text);
    *(void **)copy = value;
    *copied = true;
    return note('+', value);
}

static int delete_on_comm(MPI_Comm comm, int key, void *value, void *state)
{
    void *held;
    int found, finalized;
    CHECK(state == log_text);
    MPI_Comm_get_attr(comm, key, &held, &found);
    CHECK(found && held == value);
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    return note('-', value);
}

static int delete_other(MPI_Comm comm, int key, void *value, void *other)
{
    MPI_Comm_delete_attr(comm, key);
    MPI_Comm_delete_attr(comm, *(int *)other);
    return note('-', value);
}

static int communicate(MPI_Comm comm, int key, void *value, void *state)
{
    CHECK_EQUAL(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
    return delete_on_comm(comm, key, value, state);
}

static int delete_on_type(MPI_Datatype type, int key, void *value, void *state)
{
    CHECK(type != MPI_DATATYPE_NULL && key != MPI_KEYVAL_INVALID && !state);
    return note('-', value);
}

static const char *value_on(MPI_Comm comm, int key)
{
    char *value;
    int found;
    CHECK_EQUAL(MPI_Comm_get_attr(comm, key, &value, &found), MPI_SUCCESS);
    return found ? value : "none";
}

static int logging_key(void)
{
    int key;
    MPI_Comm_create_keyval(copy_on_comm, delete_on_comm, &key, log_text);
    return key;
}

static void test_life_cycle(int first, int second)
{
    MPI_Comm comm, copy;
    MPI_Request request;
    int uncopied, meddler;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &uncopied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_other, &meddler, &first);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, first, "x");
    MPI_Comm_set_attr(comm, second, "b");
    MPI_Comm_set_attr(comm, first, "a");
    MPI_Comm_set_attr(comm, uncopied, "u");
    CHECK_LOG("-x");

    MPI_Comm_idup(comm, &copy, &request);
    MPI_Comm_delete_attr(comm, second);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_LOG("+b+a-b");
    CHECK_TEXT(value_on(copy, second), "b");
    CHECK_TEXT(value_on(comm, second), "none");
    CHECK_TEXT(value_on(copy, uncopied), "none");
    MPI_Comm_free(&copy);
    CHECK_LOG("-a-b");

    MPI_Comm_split(comm, 0, 0, &copy);
    CHECK_TEXT(value_on(copy, first), "none");
    MPI_Comm_free(&copy);

    MPI_Comm_set_attr(comm, meddler, "m");
    MPI_Comm_free_keyval(&meddler);
    MPI_Comm_free_keyval(&uncopied);
    CHECK_EQUAL(meddler, MPI_KEYVAL_INVALID);
    MPI_Comm_free(&comm);
    CHECK_LOG("-a-m");
}

static void test_failing_callbacks(int first, int second)
{
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_attr(comm, first, "a");
    MPI_Comm_set_attr(comm, second, "b");
    refused = "b";
    CHECK_EQUAL(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_EQUAL(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_QUOTA);
    CHECK_LOG("+a+b-a+a+b-a");
    CHECK_EQUAL(MPI_Comm_set_attr(comm, second, "c"), MPI_ERR_QUOTA);
    CHECK_EQUAL(MPI_Comm_free(&comm), MPI_ERR_QUOTA);
    CHECK_LOG("-b-b");
    refused = "";
    CHECK_EQUAL(MPI_Comm_set_attr(comm, MPI_TAG_UB, "t"), MPI_ERR_KEYVAL);
    CHECK_EQUAL(MPI_Comm_delete_attr(comm, MPI_KEYVAL_INVALID), MPI_ERR_KEYVAL);
    CHECK_EQUAL(MPI_Comm_free(&comm), MPI_SUCCESS);
    CHECK_LOG("-b-a");
}

static void test_old_forms(void)
{
    MPI_Comm copy;
    char *value;
    int key, found;
    MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &key, NULL);
    MPI_Attr_put(MPI_COMM_WORLD, key, "old");
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Attr_delete(MPI_COMM_WORLD, key);
    MPI_Attr_get(copy, key, &value, &found);
    CHECK(found);
    CHECK_TEXT(value, "old");
    CHECK_TEXT(value_on(MPI_COMM_WORLD, key), "none");
    MPI_Keyval_free(&key);
    MPI_Comm_free(&copy);
}

static int predefined(int key)
{
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    CHECK(found);
    return *value;
}

static void test_types(int comm_key)
{
    MPI_Datatype copy;
    char *value;
    int key, found;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, delete_on_type, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, "i");
    MPI_Type_set_attr(MPI_CHAR, key, "c");
    MPI_Type_dup(MPI_CHAR, &copy);
    MPI_Type_delete_attr(MPI_CHAR, key);
    MPI_Type_get_attr(copy, key, &value, &found);
    CHECK(found && *value == 'c');
    MPI_Type_free(&copy);
    CHECK_LOG("-c-c");
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQUAL(MPI_Type_set_attr(MPI_INT, comm_key, "x"), MPI_ERR_KEYVAL);
    CHECK_EQUAL(MPI_Type_free_keyval(&key), MPI_SUCCESS);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(predefined(MPI_TAG_UB), INT32_MAX);
    CHECK_EQUAL(predefined(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQUAL(predefined(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQUAL(predefined(MPI_WTIME_IS_GLOBAL), true);
    CHECK_EQUAL(predefined(MPI_APPNUM), 0);
    CHECK(predefined(MPI_UNIVERSE_SIZE) >= 2);

    int first = logging_key(), second = logging_key(), last;
    test_life_cycle(first, second);
    test_failing_callbacks(first, second);
    test_old_forms();
    test_types(first);

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, communicate, &last, log_text);
    MPI_Comm_set_attr(MPI_COMM_SELF, first, "a");
    MPI_Comm_set_attr(MPI_COMM_SELF, last, "b");
    MPI_Comm_set_attr(MPI_COMM_WORLD, second, "w");
    MPI_Finalize();
    CHECK_LOG("-b-a-w-i");
}
