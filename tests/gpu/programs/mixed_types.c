/* Types that list addresses in several allocations, of any kinds and on two devices, from
 * MPI_BOTTOM or from one of them.
 * ranks: 1 2
 * with: WEFT_GPU_PIECE_SIZE=2K WEFT_TRANSPORTS=self,tcp 2 */
#include "gpu_types.h"

enum { MOST_PARTS = 5, TAG = 1, ROUNDS = 30 };

struct scattered {
    struct gpu_buffer parts[MOST_PARTS];
    int count, bytes;
    void *base;
    MPI_Datatype type;
};

static MPI_Datatype list_parts(const struct scattered *data, bool is_even)
{
    int lengths[MOST_PARTS];
    MPI_Aint places[MOST_PARTS];
    MPI_Datatype types[MOST_PARTS], type;
    for (int at = 0; at < data->count; at++) {
        lengths[at] = (int)data->parts[at].size;
        places[at] = MPI_Aint_diff((MPI_Aint)data->parts[at].start, (MPI_Aint)data->base);
        types[at] = MPI_BYTE;
    }
    if (is_even && data->count == 2 && data->base == data->parts[0].start)
        MPI_Type_create_hvector(2, lengths[0], places[1], MPI_BYTE, &type);
    else if (random_below(2))
        MPI_Type_create_struct(data->count, lengths, places, types, &type);
    else
        MPI_Type_create_hindexed(data->count, lengths, places, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Holds `pattern_make(seed, bytes)`. */
static struct scattered scattered_create(int bytes, int seed)
{
    struct scattered data = {.count = (int)random_between(2, MOST_PARTS), .bytes = bytes};
    unsigned char *pattern = pattern_make(seed, bytes);
    bool is_even = bytes % data.count == 0;
    for (int at = 0, done = 0; at < data.count; at++) {
        int share = at == data.count - 1 ? bytes - done : bytes / data.count;
        gpu_choose_device(gpu_local_rank() + (random_below(5) == 0));
        data.parts[at] = gpu_upload(own_memory_kind(), pattern + done, (size_t)share);
        done += share;
    }
    gpu_choose_device(gpu_local_rank());
    free(pattern);
    data.base = random_below(2) ? MPI_BOTTOM : data.parts[random_below(2)].start;
    data.type = list_parts(&data, is_even);
    return data;
}

static void scattered_finish(struct scattered *data, int seed)
{
    unsigned char *pattern = pattern_make(seed, data->bytes), *expected = pattern;
    for (int at = 0; at < data->count; expected += data->parts[at++].size) {
        CHECK_BUFFER(data->parts[at], expected);
        gpu_free(data->parts[at]);
    }
    MPI_Type_free(&data->type);
    free(pattern);
}

#define SCATTERED(data) (data).base, 1, (data).type

static void exchange(int bytes)
{
    struct scattered out = scattered_create(bytes, rank), in = scattered_create(bytes, -1);
    struct typed_buffer other = typed_create(own_memory_kind(), bytes);
    MPI_Sendrecv(SCATTERED(out), right, TAG, SCATTERED(in), left, TAG, WORLD, MPI_STATUS_IGNORE);
    scattered_finish(&in, left);
    MPI_Sendrecv(SCATTERED(out), right, TAG, TYPED(other), left, TAG, WORLD, MPI_STATUS_IGNORE);
    typed_expect(&other, left, bytes);
    CHECK_TYPED(other);
    typed_free(&other);
    MPI_Sendrecv_replace(SCATTERED(out), left, TAG, right, TAG, WORLD, MPI_STATUS_IGNORE);
    scattered_finish(&out, right);
}

static void broadcast(int bytes)
{
    int root = (int)random_below(size);
    struct scattered data = scattered_create(bytes, rank);
    MPI_Bcast(SCATTERED(data), root, WORLD);
    scattered_finish(&data, root);
}

static void pack_and_unpack(int bytes)
{
    struct scattered from = scattered_create(bytes, rank), to = scattered_create(bytes, -1);
    struct gpu_buffer packed = gpu_allocate(own_memory_kind(), (size_t)bytes);
    MPI_Pack(SCATTERED(from), packed.start, bytes, &(int){0}, WORLD);
    MPI_Unpack(packed.start, bytes, &(int){0}, SCATTERED(to), WORLD);
    scattered_finish(&from, rank);
    scattered_finish(&to, rank);
    gpu_free(packed);
}

/* Here the call's displacements lead from one allocation to the next. */
static void block_for_each_peer(int bytes)
{
    struct gpu_buffer blocks[2][MOST_PARTS];
    int counts[MOST_PARTS], zeros[MOST_PARTS] = {0};
    MPI_Datatype types[2][MOST_PARTS];
    CHECK(size <= MOST_PARTS);
    for (int at = 0; at < 2 * size; at++) {
        int side = at / size, peer = at % size;
        unsigned char *pattern = pattern_make(rank * size + peer, bytes);
        blocks[side][peer] = gpu_upload(own_memory_kind(), pattern, (size_t)bytes);
        MPI_Type_create_hindexed(1, &bytes, &(MPI_Aint){(MPI_Aint)blocks[side][peer].start},
                                 MPI_BYTE, &types[side][peer]);
        MPI_Type_commit(&types[side][peer]);
        counts[peer] = 1;
        free(pattern);
    }
    MPI_Alltoallw(MPI_BOTTOM, counts, zeros, types[0], MPI_BOTTOM, counts, zeros, types[1], WORLD);
    for (int at = 0; at < 2 * size; at++) {
        int side = at / size, peer = at % size;
        unsigned char *pattern =
            pattern_make(side ? peer * size + rank : rank * size + peer, bytes);
        CHECK_BUFFER(blocks[side][peer], pattern);
        gpu_free(blocks[side][peer]);
        MPI_Type_free(&types[side][peer]);
        free(pattern);
    }
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    for (int round = 0; round < ROUNDS; round++) {
        exchange(random_size(17) + MOST_PARTS);
        broadcast(random_size(17) + MOST_PARTS);
        pack_and_unpack(random_size(17) + MOST_PARTS);
        block_for_each_peer(random_size(16) + 1);
    }
    return MPI_Finalize();
}
