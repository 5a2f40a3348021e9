/* Halves and bfloats under their names: reductions, accumulates, and external32.
 * ranks: 1 3 */
#include "check.h"

#include <mpi.h>

enum { COUNT = 5000 };

static int rank, size;

struct format {
    MPI_Datatype type;
    const char *name;
    int digits, bias;
};

/* For a positive integer that the format holds. */
static uint16_t encode(const struct format *format, unsigned value)
{
    int exponent = 31 - __builtin_clz(value);
    unsigned fraction = (value << format->digits >> exponent) - (1U << format->digits);
    return (uint16_t)((unsigned)(exponent + format->bias) << format->digits | fraction);
}

static unsigned operand(int owner, int at)
{
    return 1 + (unsigned)(at + owner) % 6;
}

static void check_results(const struct format *format, MPI_Op op, const uint16_t *results,
                          int count)
{
    for (int at = 0; at < count; at++) {
        unsigned result = operand(0, at);
        for (int owner = 1; owner < size; owner++) {
            unsigned next = operand(owner, at);
            result = op == MPI_SUM                        ? result + next
                     : op == MPI_PROD                     ? result * next
                     : (next < result) == (op == MPI_MIN) ? next
                                                          : result;
        }
        CHECK_EQUAL(results[at], encode(format, result));
    }
}

static void check_op(const struct format *format, MPI_Op op, int count)
{
    static uint16_t own[COUNT], results[COUNT];
    for (int at = 0; at < count; at++)
        own[at] = encode(format, operand(rank, at));
    MPI_Allreduce(own, results, count, format->type, op, MPI_COMM_WORLD);
    check_results(format, op, results, count);

    uint16_t *target;
    MPI_Win window;
    MPI_Win_allocate(sizeof own, 2, MPI_INFO_NULL, MPI_COMM_WORLD, &target, &window);
    memcpy(target, own, sizeof own);
    MPI_Win_fence(0, window);
    if (rank > 0)
        MPI_Accumulate(own, count, format->type, 0, 0, count, format->type, op, window);
    MPI_Win_fence(0, window);
    if (rank == 0)
        check_results(format, op, target, count);
    MPI_Win_free(&window);
}

/* Above this power of two, the format has only even integers. */
static void check_ties(const struct format *format)
{
    unsigned power = 2U << format->digits;
    uint16_t left[] = {encode(format, 1), encode(format, 1)};
    uint16_t sums[] = {encode(format, power), encode(format, power + 2)};
    MPI_Reduce_local(left, sums, 2, format->type, MPI_SUM);
    CHECK_EQUAL(sums[0], encode(format, power));
    CHECK_EQUAL(sums[1], encode(format, power + 4));
}

static void check_description(const struct format *format)
{
    char name[MPI_MAX_OBJECT_NAME];
    unsigned char external[2];
    uint16_t number = 0x1234, restored = 0;
    MPI_Type_get_name(format->type, name, &(int){0});
    CHECK_TEXT(name, format->name);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(format->type)) == format->type);
    MPI_Pack_external("external32", &number, 1, format->type, external, 2, &(MPI_Aint){0});
    CHECK(external[0] == 0x12 && external[1] == 0x34);
    MPI_Unpack_external("external32", external, 2, &(MPI_Aint){0}, &restored, 1, format->type);
    CHECK_EQUAL(restored, number);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const struct format formats[] = {{MPIX_C_FLOAT16, "MPIX_C_FLOAT16", 10, 15},
                                     {MPIX_BFLOAT16, "MPIX_BFLOAT16", 7, 127}};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
    MPI_Datatype other_name = MPIX_SHORT_FLOAT;
    CHECK(other_name == formats[0].type);
    for (const struct format *format = formats; format < formats + 2; format++) {
        check_description(format);
        check_ties(format);
        for (int at = 0; at < 8; at++)
            check_op(format, ops[at / 2], at % 2 ? COUNT : 1);
    }
    return MPI_Finalize();
}
