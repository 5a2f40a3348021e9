/* MPI_Pack and its kin, between any two kinds of memory.
 * ranks: 1
 * with: WEFT_GPU_PIECE_SIZE=2K
 * with: WEFT_GPU_KERNELS=off */
#include "gpu_types.h"

enum { ROUNDS = 100 };

static void pack_and_unpack(void)
{
    struct typed_buffer data = typed_create(own_memory_kind(), random_size(17));
    int start = (int)random_below(2) * (int)random_below(20), end = start + data.bytes;
    int position = start, room = end + 5;
    CHECK(room > 0 && data.bytes >= 0);
    unsigned char *model = pattern_make(2, room), *pattern = pattern_make(1, data.bytes);
    struct gpu_buffer packed = gpu_upload(own_memory_kind(), model, (size_t)room);
    typed_fill(&data, 1);
    MPI_Pack(TYPED(data), packed.start, room, &position, WORLD);
    CHECK_EQUAL(position, end);
    memcpy(model + start, pattern, (size_t)data.bytes);
    CHECK_BUFFER(packed, model);

    typed_fill(&data, 3);
    position = start;
    MPI_Unpack(packed.start, room, &position, TYPED(data), WORLD);
    CHECK_EQUAL(position, end);
    typed_expect(&data, 1, data.bytes);
    CHECK_TYPED(data);
    typed_free(&data);
    gpu_free(packed);
    free(model);
    free(pattern);
}

/* The model is the same call on the host. */
static void in_external32(void)
{
    struct typed_buffer data = typed_create(own_memory_kind(), random_size(15));
    MPI_Aint room, position = 0;
    typed_fill(&data, 1);
    MPI_Pack_external_size("external32", data.count, data.type, &room);
    char *model = check_allocate((size_t)room);
    struct gpu_buffer packed = gpu_allocate(own_memory_kind(), (size_t)room);
    MPI_Pack_external("external32", typed_model_start(&data), data.count, data.type, model, room,
                      &(MPI_Aint){0});
    MPI_Pack_external("external32", TYPED(data), packed.start, room, &position);
    CHECK_EQUAL(position, room);
    CHECK_BUFFER(packed, model);

    typed_fill(&data, 3);
    MPI_Unpack_external("external32", packed.start, room, &(MPI_Aint){0}, TYPED(data));
    typed_expect(&data, 1, data.bytes);
    CHECK_TYPED(data);
    typed_free(&data);
    gpu_free(packed);
    free(model);
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    for (int round = 0; round < ROUNDS; round++) {
        pack_and_unpack();
        if (round % 4 == 0)
            in_external32();
    }
    return MPI_Finalize();
}
