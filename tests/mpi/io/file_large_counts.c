/* The large-count forms of the file calls: each way of writing is read back in the same way.
 * ranks: 1 */
#include "check.h"

#include <mpi.h>

static MPI_File file;
static MPI_Request request;
static MPI_Status status;
static int written[2] = {1, 2}, back[2];

static void finish(void)
{
    int count;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, 2);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
}

#define HERE(buffer) file, buffer, 2, MPI_INT
#define AT(buffer) file, 12, buffer, 2, MPI_INT

#define BLOCKING(name, where, buffer) MPI_File_##name##_c(where(buffer), &status)
#define NONBLOCKING(name, where, buffer)                                                           \
    MPI_File_i##name##_c(where(buffer), &request);                                                 \
    MPI_Wait(&request, &status)
#define SPLIT(name, where, buffer)                                                                 \
    MPI_File_##name##_begin_c(where(buffer));                                                      \
    MPI_File_##name##_end(file, buffer, &status)

#define ROUND_TRIP(form, suffix, where)                                                            \
    written[1]++;                                                                                  \
    form(write##suffix, where, written);                                                           \
    finish();                                                                                      \
    form(read##suffix, where, back);                                                               \
    finish();                                                                                      \
    CHECK(memcmp(written, back, sizeof back) == 0)

static void test_transfers(void)
{
    ROUND_TRIP(BLOCKING, , HERE);
    ROUND_TRIP(BLOCKING, _all, HERE);
    ROUND_TRIP(BLOCKING, _shared, HERE);
    ROUND_TRIP(BLOCKING, _ordered, HERE);
    ROUND_TRIP(BLOCKING, _at, AT);
    ROUND_TRIP(BLOCKING, _at_all, AT);
    ROUND_TRIP(NONBLOCKING, , HERE);
    ROUND_TRIP(NONBLOCKING, _all, HERE);
    ROUND_TRIP(NONBLOCKING, _shared, HERE);
    ROUND_TRIP(NONBLOCKING, _at, AT);
    ROUND_TRIP(NONBLOCKING, _at_all, AT);
    ROUND_TRIP(SPLIT, _all, HERE);
    ROUND_TRIP(SPLIT, _ordered, HERE);
    ROUND_TRIP(SPLIT, _at_all, AT);
}

static int conversions;

static int negate(void *from, void *to, MPI_Count count)
{
    for (MPI_Count i = 0; i < count; i++)
        ((int *)to)[i] = -((int *)from)[i];
    conversions++;
    return MPI_SUCCESS;
}

static int on_read(void *memory, MPI_Datatype type, MPI_Count count, void *bytes,
                   MPI_Offset position, void *state)
{
    CHECK(type == MPI_INT && state == &conversions);
    return negate(bytes, (int *)memory + position, count);
}

static int on_write(void *memory, MPI_Datatype type, MPI_Count count, void *bytes,
                    MPI_Offset position, void *state)
{
    CHECK(type == MPI_INT && state == &conversions);
    return negate((int *)memory + position, bytes, count);
}

static int extent_in_file(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    MPI_Aint lower_bound;
    CHECK(state == &conversions);
    return MPI_Type_get_extent(type, &lower_bound, extent);
}

static void test_representation(void)
{
    MPI_Count extent;
    MPI_Register_datarep_c("negated", on_read, on_write, extent_in_file, &conversions);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "negated", MPI_INFO_NULL);
    MPI_File_get_type_extent_c(file, MPI_INT, &extent);
    CHECK_EQUAL(extent, sizeof(int));
    ROUND_TRIP(BLOCKING, , HERE);
    CHECK_EQUAL(conversions, 2);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, "forms",
                  MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    test_transfers();
    test_representation();
    MPI_File_close(&file);
    MPI_Finalize();
}
