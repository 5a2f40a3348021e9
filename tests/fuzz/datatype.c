/* Serialised datatypes. Whatever is accepted must touch only memory within its bounds, and come out
 * the same when it is serialised again. */
#include "datatype/serialise.h"
#include "datatype/signature.h"
#include "fuzz/support/fuzz.h"
#include "typemap.h"

enum { SEEDS = 24, RUNS = 32, LARGEST_PACKED = 64 * KIB };

static void seed_with(struct datatype *type)
{
    void *bytes;
    int64_t size;
    CHECK_EQUAL(datatype_serialise(type, &bytes, &size), 0);
    fuzz_seed(bytes, (size_t)size);
    free(bytes);
}

void fuzz_start(void)
{
    struct datatype *real;
    CHECK_EQUAL(weft_type_create_f90_real(10, 30, &real), 0);
    seed_with(real);
    for (int seed = 0; seed < SEEDS; seed++) {
        struct model model = random_model(1 + seed % 3);
        seed_with(model.type);
        model_free(&model);
    }
}

static void check_runs(const struct datatype *type, int64_t offset)
{
    struct iovec runs[RUNS];
    int count = RUNS;
    int64_t listed = datatype_to_iovec(type, NULL, offset, MIN(type->size - offset, LARGEST_PACKED),
                                       runs, &count);
    CHECK(listed > 0);
    for (int i = 0; i < count; i++) {
        uint64_t start = (uintptr_t)runs[i].iov_base - (uint64_t)type->true_lower_bound;
        CHECK(start < (uint64_t)type->true_extent);
        CHECK(runs[i].iov_len <= (uint64_t)type->true_extent - start);
        listed -= (int64_t)runs[i].iov_len;
    }
    CHECK_EQUAL(listed, 0);
}

static void pack_and_unpack(const struct datatype *type, int64_t count)
{
    int64_t low, span;
    if (type->size > LARGEST_PACKED || !datatype_span(type, count, &low, &span) ||
        span > LARGEST_PACKED)
        return;
    char *memory = check_allocate((size_t)span), *packed = check_allocate(count * type->size);
    void *buffer = (void *)((uintptr_t)memory - (uintptr_t)low);
    datatype_pack(type, buffer, 0, packed, count * type->size);
    datatype_unpack(type, buffer, 1, packed + 1, count * type->size - 1);
    free(packed);
    free(memory);
}

static void check_round_trip(struct datatype *type)
{
    void *bytes;
    int64_t size;
    struct datatype *copy;
    CHECK_EQUAL(datatype_serialise(type, &bytes, &size), 0);
    CHECK_EQUAL(datatype_deserialise(bytes, size, &copy), 0);
    CHECK(copy->size == type->size && copy->elements == type->elements);
    CHECK(copy->lower_bound == type->lower_bound && copy->extent == type->extent);
    datatype_release(copy);
    free(bytes);
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    struct datatype *type;
    if (datatype_deserialise(bytes, (int64_t)size, &type) != 0)
        return false;
    check_round_trip(type);
    if (type->size > 0) {
        check_runs(type, 0);
        check_runs(type, type->size / 2);
        check_runs(type, type->size - 1);
        pack_and_unpack(type, 1);
        pack_and_unpack(type, 3);
        CHECK(signature_elements(type, type->size - 1) < type->elements);
    }
    datatype_release(type);
    return true;
}
