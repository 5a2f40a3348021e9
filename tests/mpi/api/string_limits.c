/* No call writes more than the ABI's MPI_MAX_ constant, by which programs size their buffers.
 * ranks: 1 */
#include "check.h"

#include <mpi.h>
#include <string.h>

static char text[2 * 8192], long_text[2048];

static char *room(void)
{
    return memset(text, '#', sizeof text);
}

static void check_within(int limit)
{
    CHECK(memchr(text, 0, limit) != NULL);
    for (size_t i = limit; i < sizeof text; i++)
        CHECK_EQUAL(text[i], '#');
}

static const char *letters(int length)
{
    memset(long_text, 'x', sizeof long_text - 1);
    return long_text + sizeof long_text - 1 - length;
}

static void read_all_of(MPI_Info info)
{
    int count, length, flag;
    char key[MPI_MAX_INFO_KEY];
    MPI_Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        MPI_Info_get_nthkey(info, i, room());
        check_within(MPI_MAX_INFO_KEY);
        memcpy(key, text, sizeof key);
        MPI_Info_get_valuelen(info, key, &length, &flag);
        CHECK(flag);
        MPI_Info_get(info, key, length, room(), &flag);
        check_within(MPI_MAX_INFO_VAL + 1);
    }
}

static void test_infos(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    CHECK_EQUAL(MPI_Info_set(info, letters(MPI_MAX_INFO_KEY - 1), letters(MPI_MAX_INFO_VAL - 1)),
                0);
    CHECK(MPI_Info_set(info, letters(MPI_MAX_INFO_KEY), "value") != MPI_SUCCESS);
    CHECK(MPI_Info_set(info, "key", letters(MPI_MAX_INFO_VAL + 1)) != MPI_SUCCESS);
    read_all_of(info);
    MPI_Info_free(&info);

    char *words[] = {(char *)letters(900), (char *)letters(900), NULL};
    MPI_Info_create_env(2, words, &info);
    read_all_of(info);
    MPI_Info_free(&info);
}

int main(void)
{
    int length, code;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_infos();

    MPI_Comm_set_name(MPI_COMM_SELF, letters(500));
    MPI_Comm_get_name(MPI_COMM_SELF, room(), &length);
    check_within(MPI_MAX_OBJECT_NAME);
    MPI_Add_error_code(MPI_ERR_OTHER, &code);
    MPI_Add_error_string(code, letters(500));
    MPI_Error_string(code, room(), &length);
    check_within(MPI_MAX_ERROR_STRING);
    MPI_Get_library_version(room(), &length);
    check_within(MPI_MAX_LIBRARY_VERSION_STRING);
    MPI_Get_processor_name(room(), &length);
    check_within(MPI_MAX_PROCESSOR_NAME);
    CHECK_EQUAL(MPI_Open_port(MPI_INFO_NULL, room()), MPI_SUCCESS);
    check_within(MPI_MAX_PORT_NAME);
    CHECK_EQUAL(MPI_Close_port(text), MPI_SUCCESS);
    return MPI_Finalize();
}
