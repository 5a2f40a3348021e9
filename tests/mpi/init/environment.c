/* Starting and stopping, info objects, names, hints and memory.
 * ranks: 1 2 */
#include "check.h"

#include <fenv.h>
#include <mpi.h>
#include <unistd.h>

static const char *value_of(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK(!found || length == (int)strlen(value) + 1);
    return found ? value : "none";
}

static void check_stage(bool initialized, bool finalized)
{
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQUAL(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQUAL(flag, finalized);
}

/* All of this works at any time. */
static void test_info(void)
{
    MPI_Info info, copy;
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int number, found;
    MPI_Info_create(&info);
    for (int i = 0; i < 20; i++)
        MPI_Info_set(info, (char[]){(char)('a' + i), '\0'}, "");
    MPI_Info_set(info, "a", "apple");
    MPI_Info_delete(info, "b");
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    MPI_Info_get_nkeys(copy, &number);
    CHECK_EQUAL(number, 19);
    MPI_Info_get_nthkey(copy, 1, text);
    CHECK_TEXT(text, "c");
    CHECK_TEXT(value_of(copy, "A"), "none");
    MPI_Info_get(copy, "a", 3, text, &found);
    CHECK_TEXT(text, "app");
    MPI_Info_get_valuelen(copy, "a", &number, &found);
    CHECK(found && number == 5);
    number = 3;
    MPI_Info_get_string(copy, "a", &number, text, &found);
    CHECK_TEXT(text, "ap");
    number = 0;
    MPI_Info_get_string(copy, "a", &number, NULL, &found);
    CHECK_EQUAL(number, 6);
    MPI_Info_free(&copy);

    MPI_Info_create_env(3, (char *[]){"solver", "-x", "1"}, &info);
    CHECK_TEXT(value_of(info, "command"), "solver");
    CHECK_TEXT(value_of(info, "argv"), "-x 1");
    CHECK_TEXT(value_of(info, "maxprocs"), "none");
    MPI_Info_free(&info);

    MPI_Get_version(&number, &found);
    CHECK(number == MPI_VERSION && found == MPI_SUBVERSION);
    MPI_Get_library_version(text, &number);
    CHECK_CONTAINS(text, "Weft");
    CHECK_EQUAL(number, strlen(text));
}

static void test_start(const char *command)
{
    char name[MPI_MAX_PROCESSOR_NAME], expected[MPI_MAX_PROCESSOR_NAME];
    int number;
    MPI_Query_thread(&number);
    CHECK_EQUAL(number, MPI_THREAD_FUNNELED);
    MPI_Is_thread_main(&number);
    CHECK(number);
    MPI_Get_processor_name(name, &number);
    CHECK_EQUAL(gethostname(expected, sizeof expected), 0);
    CHECK_TEXT(name, expected);
    MPI_Comm_size(MPI_COMM_WORLD, &number);
    CHECK_EQUAL(atoi(value_of(MPI_INFO_ENV, "maxprocs")), number);
    CHECK_TEXT(value_of(MPI_INFO_ENV, "command"), command);
    CHECK_TEXT(value_of(MPI_INFO_ENV, "thread_level"), "MPI_THREAD_FUNNELED");
    double before = MPI_Wtime();
    while (MPI_Wtime() == before)
        continue;
    CHECK(MPI_Wtime() > before && MPI_Wtick() > 0);
}

static const char *name_of(MPI_Comm comm)
{
    static char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK_EQUAL(length, strlen(name));
    return name;
}

static void check_hint(MPI_Comm comm, const char *key, const char *expected)
{
    MPI_Info used;
    MPI_Comm_get_info(comm, &used);
    CHECK_TEXT(value_of(used, key), expected);
    MPI_Info_free(&used);
}

static void test_names_and_hints(void)
{
    MPI_Info hints;
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_assert_no_any_tag", " True\r\n");
    MPI_Info_set(hints, "colour", "blue");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, hints, &comm);
    check_hint(comm, "mpi_assert_no_any_tag", "true");
    check_hint(comm, "colour", "none");
    MPI_Info_delete(hints, "mpi_assert_no_any_tag");
    MPI_Info_set(hints, "mpi_assert_exact_length", "true");
    MPI_Comm_set_info(comm, hints);
    check_hint(comm, "mpi_assert_no_any_tag", "true");
    check_hint(comm, "mpi_assert_exact_length", "true");
    MPI_Comm_set_name(comm, " rows  ");
    MPI_Comm_idup_with_info(comm, hints, &copy, &request);
    MPI_Info_free(&hints);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_hint(copy, "mpi_assert_no_any_tag", "false");
    check_hint(copy, "mpi_assert_exact_length", "true");

    CHECK_TEXT(name_of(comm), " rows");
    CHECK_TEXT(name_of(copy), "");
    CHECK_TEXT(name_of(MPI_COMM_WORLD), "MPI_COMM_WORLD");
    CHECK_TEXT(name_of(MPI_COMM_NULL), "MPI_COMM_NULL");
    char long_name[2 * MPI_MAX_OBJECT_NAME] = "";
    memset(long_name, 'n', sizeof long_name - 1);
    MPI_Comm_set_name(comm, long_name);
    CHECK_EQUAL(strlen(name_of(comm)), MPI_MAX_OBJECT_NAME - 1);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
}

static void test_memory_and_refusals(void)
{
    MPI_Info info, predefined = MPI_INFO_ENV;
    char *memory, text[2048] = "";
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &memory);
    CHECK_EQUAL((uintptr_t)memory % 65536, 0);
    memset(memory, 1, 100);
    MPI_Free_mem(memory);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQUAL(MPI_Alloc_mem(-1, MPI_INFO_NULL, &memory), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    memset(text, 'v', sizeof text - 1);
    CHECK_EQUAL(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
    CHECK_EQUAL(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_EQUAL(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    CHECK_EQUAL(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Info_free(&predefined), MPI_ERR_INFO);
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    check_stage(false, false);
    test_info();
    int provided;
    feclearexcept(FE_ALL_EXCEPT);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    CHECK_EQUAL(fetestexcept(FE_ALL_EXCEPT), 0);
    CHECK_EQUAL(provided, MPI_THREAD_FUNNELED);
    check_stage(true, false);
    test_start(argv[0]);
    test_names_and_hints();
    test_memory_and_refusals();
    MPI_Finalize();
    check_stage(true, true);
    test_info();
}
