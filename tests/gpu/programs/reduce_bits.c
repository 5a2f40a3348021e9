/* MPI_Reduce_local on device buffers against the same call on the host, bit for bit: every op on
 * every type, with NaNs, infinities, denormals and zeros. It reports all pairs that differ.
 * ranks: 1 */
#include "gpu.h"
#include "pvar.h"
#include "special_numbers.h"

enum { ROOM = 80 * 1024 };

struct type_row {
    MPI_Datatype type;
    int number_size; /* 0 for the reals that a GPU lacks */
};

#define OP(name)                                                                                   \
    {                                                                                              \
        name, #name                                                                                \
    }
static const struct op_row {
    MPI_Op op;
    const char *name;
} ops[] = {OP(MPI_SUM),  OP(MPI_PROD), OP(MPI_MIN), OP(MPI_MAX),  OP(MPI_LAND),   OP(MPI_LOR),
           OP(MPI_LXOR), OP(MPI_BAND), OP(MPI_BOR), OP(MPI_BXOR), OP(MPI_MINLOC), OP(MPI_MAXLOC)};

static const struct type_row types[] = {{MPI_BYTE, 1},
                                        {MPI_C_BOOL, 1},
                                        {MPI_INT8_T, 1},
                                        {MPI_UINT8_T, 1},
                                        {MPI_INT16_T, 2},
                                        {MPI_UINT16_T, 2},
                                        {MPI_INT32_T, 4},
                                        {MPI_UINT32_T, 4},
                                        {MPI_LOGICAL, 4},
                                        {MPI_INT64_T, 8},
                                        {MPI_UINT64_T, 8},
                                        {MPI_INTEGER16, 8},
                                        {MPIX_C_FLOAT16, 2},
                                        {MPIX_BFLOAT16, 2},
                                        {MPI_FLOAT, 4},
                                        {MPI_DOUBLE, 8},
                                        {MPI_COMPLEX4, 2},
                                        {MPI_C_FLOAT_COMPLEX, 4},
                                        {MPI_C_DOUBLE_COMPLEX, 8},
                                        {MPI_SHORT_INT, 2},
                                        {MPI_2INT, 4},
                                        {MPI_LONG_INT, 8},
                                        {MPI_2INTEGER8, 8},
                                        {MPI_FLOAT_INT, 4},
                                        {MPI_DOUBLE_INT, 8},
                                        {MPI_2REAL, 4},
                                        {MPI_2DOUBLE_PRECISION, 8},
                                        {MPI_LONG_DOUBLE, 0},
                                        {MPI_REAL16, 0},
                                        {MPI_COMPLEX32, 0},
                                        {MPI_LONG_DOUBLE_INT, 0}};

enum layout { ALIGNED, SKEWED_ALIKE, MISALIGNED, VECTOR, LIST, LAYOUTS };

static char left[ROOM], right[ROOM], expected[ROOM], actual[ROOM];
static char *device_left, *device_right;

static int extent_of(MPI_Datatype type)
{
    MPI_Aint extent;
    MPI_Type_get_extent(type, &(MPI_Aint){0}, &extent);
    return (int)extent;
}

static MPI_Datatype type_in(enum layout layout, MPI_Datatype basic)
{
    MPI_Datatype type;
    if (layout == VECTOR)
        MPI_Type_vector(5, 3, 4, basic, &type);
    else if (layout == LIST)
        MPI_Type_indexed(3, (int[]){1, 4, 2}, (int[]){9, 0, 5}, basic, &type);
    else
        MPI_Type_dup(basic, &type);
    MPI_Type_commit(&type);
    return type;
}

static void print_bytes(const char *label, const char *bytes, int size)
{
    fprintf(stderr, " %s ", label);
    while (size--)
        fprintf(stderr, "%02x", (unsigned char)bytes[size]);
}

static bool has_same_bits(struct type_row row, struct op_row op, enum layout layout)
{
    int extent = extent_of(row.type), skew = layout == SKEWED_ALIKE ? extent : layout == MISALIGNED;
    int left_skew = layout == MISALIGNED ? 4 : skew;
    MPI_Datatype type = type_in(layout, row.type);
    int room = layout == ALIGNED ? ROOM : ROOM / 8, count = (room - 64) / extent_of(type) - 1;
    fill_with_special_numbers(left + left_skew, room - left_skew,
                              row.number_size ? row.number_size : 8);
    fill_with_special_numbers(right + skew, room - skew, row.number_size ? row.number_size : 8);
    gpu_copy(device_left, left, room);
    gpu_copy(device_right, right, room);
    memcpy(expected, right, room);
    CHECK_EQUAL(MPI_Reduce_local(left + left_skew, expected + skew, count, type, op.op), 0);
    CHECK_EQUAL(MPI_Reduce_local(device_left + left_skew, device_right + skew, count, type, op.op),
                0);
    MPI_Type_free(&type);
    gpu_copy(actual, device_right, room);
    if (memcmp(actual, expected, room) == 0)
        return true;

    char name[MPI_MAX_OBJECT_NAME];
    int at = 0;
    while (actual[at] == expected[at])
        at++;
    at = (at - skew) / extent * extent;
    MPI_Type_get_name(row.type, name, &(int){0});
    fprintf(stderr, "%s on %s in layout %d, at byte %d:", op.name, name, layout, at);
    print_bytes("left", left + left_skew + at, extent);
    print_bytes("right", right + skew + at, extent);
    print_bytes("host", expected + skew + at, extent);
    print_bytes("device", actual + skew + at, extent);
    fprintf(stderr, "\n");
    return false;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    gpu_start();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    device_left = gpu_allocate(DEVICE_MEMORY, ROOM).start;
    device_right = gpu_allocate(DEVICE_MEMORY, ROOM).start;
    int failures = 0;
    for (const struct type_row *row = types; row < types + sizeof types / sizeof *types; row++) {
        struct pvar on_host = pvar_start("gpu_staged_op_bytes");
        int defined = 0;
        for (const struct op_row *op = ops; op < ops + sizeof ops / sizeof *ops; op++) {
            if (MPI_Reduce_local(left, right, 1, row->type, op->op) != MPI_SUCCESS)
                continue;
            defined++;
            for (int layout = 0; layout < LAYOUTS; layout++)
                failures += !has_same_bits(*row, *op, layout);
        }
        CHECK(defined >= 2);
        CHECK_EQUAL(pvar_end(on_host) > 0, row->number_size == 0);
    }
    CHECK_EQUAL(failures, 0);
    return MPI_Finalize();
}
