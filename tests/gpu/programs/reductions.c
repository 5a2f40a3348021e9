/* Each predefined op and a user's give the same bits as the same call on the host, in
 * MPI_Reduce_local and in collectives that are repeated with new data and in other memory.
 * ranks: 1 2 3
 * with: WEFT_GPU_PIECE_SIZE=2K 4
 * with: STANDIN_FAIL=cuModuleLoadData 2 */
#include "gpu_types.h"

enum { ROUNDS = 40, REPEATS = 3, LONG_BYTES = 1 << 21 };
enum values { ANY_BITS, FLOATS, DOUBLES, LONG_DOUBLES };

static struct arithmetic {
    MPI_Op op;
    MPI_Datatype type;
    enum values values;
} arithmetic;

static MPI_Op user_op;

/* It reads its operands, so it faults unless it is given copies on the host. */
static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_UNSIGNED);
    for (int at = 0; at < *count; at++)
        ((unsigned *)inout)[at] = 3 * ((unsigned *)in)[at] - ((unsigned *)inout)[at];
}

static void draw_arithmetic(int round)
{
    const struct arithmetic all[] = {{MPI_SUM, MPI_FLOAT, FLOATS},
                                     {MPI_SUM, MPI_DOUBLE, DOUBLES},
                                     {user_op, MPI_UNSIGNED, ANY_BITS},
                                     {MPI_PROD, MPI_C_DOUBLE_COMPLEX, DOUBLES},
                                     {MPI_MAX, MPI_LONG_DOUBLE, LONG_DOUBLES},
                                     {MPI_MIN, MPI_DOUBLE, ANY_BITS},
                                     {MPI_MAX, MPI_SIGNED_CHAR, ANY_BITS},
                                     {MPI_PROD, MPI_UINT64_T, ANY_BITS},
                                     {MPI_BXOR, MPI_SHORT, ANY_BITS},
                                     {MPI_BAND, MPI_BYTE, ANY_BITS},
                                     {MPI_LOR, MPI_INT, ANY_BITS},
                                     {MPI_MAXLOC, MPI_2INT, ANY_BITS},
                                     {MPI_MINLOC, MPI_DOUBLE_INT, DOUBLES}};
    arithmetic = all[round % COUNT_OF(all)];
}

/* Padding is the same in every operand, as a reduction may or may not write it. */
static void *operand_create(size_t bytes, int seed)
{
    unsigned char *data = pattern_make(seed, arithmetic.values == ANY_BITS ? (int64_t)bytes : 0);
    if (arithmetic.values == ANY_BITS)
        return data;
    free(data);
    void *reals = check_allocate(bytes);
    size_t width = arithmetic.values == FLOATS    ? sizeof(float)
                   : arithmetic.values == DOUBLES ? sizeof(double)
                                                  : sizeof(long double);
    for (size_t at = 0; at < bytes / width; at++) {
        double value = 1.0 / (double)((at * 7 + (size_t)seed * 131) % 1009 + 1);
        if (arithmetic.values == FLOATS)
            ((float *)reals)[at] = (float)value;
        else if (arithmetic.values == LONG_DOUBLES)
            ((long double *)reals)[at] = value;
        else if (arithmetic.type == MPI_DOUBLE_INT && at % 2)
            ((int *)reals)[2 * at] = seed;
        else
            ((double *)reals)[at] = value;
    }
    return reals;
}

enum call { LOCAL, ALLREDUCE, IN_PLACE, REDUCE, SCAN, SCATTER, CALLS };

static void reduce(enum call call, const void *in, void *out, int count)
{
    MPI_Datatype type = arithmetic.type;
    MPI_Op op = arithmetic.op;
    if (call == LOCAL)
        MPI_Reduce_local(in, out, count, type, op);
    else if (call == ALLREDUCE || call == IN_PLACE)
        MPI_Allreduce(call == IN_PLACE ? MPI_IN_PLACE : in, out, count, type, op, WORLD);
    else if (call == REDUCE)
        MPI_Reduce(in, out, count, type, op, size - 1, WORLD);
    else if (call == SCAN)
        MPI_Scan(in, out, count, type, op, WORLD);
    else
        MPI_Reduce_scatter_block(in, out, count / size, type, op, WORLD);
}

/* With a request, that is what runs on `in` and `out`. */
static void compare(enum call call, struct gpu_buffer in, struct gpu_buffer out, int count,
                    MPI_Request *request)
{
    int seed = (int)random_below(1000) + 2 * rank;
    void *model_in = operand_create(in.size, seed), *model_out = operand_create(in.size, seed + 1);
    gpu_copy(in.start, model_in, in.size);
    gpu_copy(out.start, model_out, in.size);
    if (request) {
        MPI_Start(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    } else {
        reduce(call, in.start, out.start, count);
    }
    reduce(call, model_in, model_out, count);
    CHECK_BUFFER(in, model_in);
    CHECK_BUFFER(out, model_out);
    free(model_in);
    free(model_out);
}

/* The same shape of call comes again, so a kept plan meets each kind of memory. */
static void repeat(enum call call, int least_bytes, bool only_device)
{
    MPI_Aint extent = bounds_of(arithmetic.type).extent;
    int count = least_bytes / (int)extent + 1;
    for (int time = 0; time < REPEATS; time++) {
        size_t bytes = (size_t)(count * extent);
        struct gpu_buffer in = gpu_allocate(only_device ? DEVICE_MEMORY : own_memory_kind(), bytes);
        struct gpu_buffer out = gpu_allocate(random_below(3) ? in.kind : HOST_MEMORY, bytes);
        compare(call, in, out, count, NULL);
        if (call == ALLREDUCE && time == 0) {
            MPI_Request request;
            MPI_Allreduce_init(in.start, out.start, count, arithmetic.type, arithmetic.op, WORLD,
                               MPI_INFO_NULL, &request);
            compare(call, in, out, count, &request);
            compare(call, in, out, count, &request);
            MPI_Request_free(&request);
        }
        gpu_free(in);
        gpu_free(out);
    }
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    MPI_Op_create(subtract, false, &user_op);
    for (int round = 0; round < ROUNDS; round++) {
        draw_arithmetic(round);
        repeat(size == 1 && round % 3 ? LOCAL : (enum call)random_below(CALLS), random_size(18),
               random_below(2));
    }
    draw_arithmetic(0);
    repeat(ALLREDUCE, LONG_BYTES, true);
    MPI_Op_free(&user_op);
    return MPI_Finalize();
}
