/* Random nested datatypes against their type maps: bounds, signatures, moving any range of packed
 * bytes, external32, reductions, and serialised forms, whole and damaged. */
#include "datatype/datarep.h"
#include "datatype/serialise.h"
#include "datatype/signature.h"
#include "op/calls.h"
#include "op/op.h"
#include "typemap.h"

enum { ROUNDS = 4500, MEMORY_LIMIT = 256 * KIB };

/* Some elements of a type in memory that is exactly as large as their data reaches. */
struct sample {
    const struct model *model;
    int64_t count, size;
    int64_t *places; /* in `memory`, of each packed byte */
    bool overlaps;
    int64_t low, span;
    char *memory;
};

static char *random_bytes(int64_t size)
{
    char *bytes = check_allocate(size);
    for (int64_t at = 0; at < size; at++)
        bytes[at] = (char)random_next();
    return bytes;
}

static char *copy_of(const char *bytes, int64_t size)
{
    return memcpy(check_allocate(size), bytes, size);
}

static void *buffer_in(const struct sample *sample, const char *memory)
{
    return (void *)((uintptr_t)memory - sample->low);
}

static struct sample sample_of(const struct model *model, int64_t count)
{
    struct sample sample = {.model = model, .count = count, .size = count * model->size};
    CHECK(datatype_span(model->type, count, &sample.low, &sample.span));
    sample.memory = random_bytes(sample.span);
    sample.places = check_allocate(sample.size * sizeof *sample.places);
    bool *taken = check_allocate(sample.span);
    int64_t *next = sample.places;
    for (int64_t element = 0; element < count; element++) {
        for (const struct entry *entry = model->entries; entry < model->entries + model->count;
             entry++) {
            for (int64_t byte = 0; byte < entry_size(*entry); byte++, next++) {
                *next = element * model->extent + entry->displacement + byte - sample.low;
                CHECK(*next >= 0 && *next < sample.span);
                sample.overlaps |= taken[*next];
                taken[*next] = true;
            }
        }
    }
    CHECK(taken[0] && taken[sample.span - 1]);
    free(taken);
    return sample;
}

static void sample_free(struct sample *sample)
{
    free(sample->places);
    free(sample->memory);
}

static void check_bounds(const struct model *model, const struct datatype *type)
{
    CHECK_EQUAL(type->size, model->size);
    CHECK_EQUAL(type->lower_bound, model->lower);
    CHECK_EQUAL(type->extent, model->extent);
    CHECK_EQUAL(type->true_lower_bound, model->true_lower);
    CHECK_EQUAL(type->true_extent, model->true_upper - model->true_lower);
}

static void check_signature(const struct model *model)
{
    int64_t elements = 0, bytes = 0, end = INT64_MIN, found;
    bool ascends = true;
    for (int at = 0; at < 2 * model->count; at++) {
        struct entry entry = model->entries[at % model->count];
        if (entry_size(entry) == 0)
            continue;
        CHECK_EQUAL(signature_elements(model->type, bytes), elements);
        CHECK_EQUAL(signature_bytes(model->type, elements, &found), 0);
        CHECK_EQUAL(found, bytes);
        if (entry_size(entry) > 1)
            CHECK_EQUAL(signature_elements(model->type, bytes + 1), WEFT_UNDEFINED);
        if (model->type->basic && model->type->basic->family != FAMILY_PAIR)
            CHECK_EQUAL(model->type->basic->object.index, entry.type);
        ascends &= at >= model->count || entry.displacement >= end;
        end = entry.displacement + entry_size(entry);
        elements++;
        bytes += entry_size(entry);
    }
    CHECK_EQUAL(model->type->order == BLOCKS_ASCEND, ascends);
}

static void check_pack(const struct sample *sample, const struct datatype *type, int64_t offset,
                       int64_t size)
{
    char *packed = check_allocate(size);
    datatype_pack(type, buffer_in(sample, sample->memory), offset, packed, size);
    for (int64_t at = 0; at < size; at++)
        CHECK_EQUAL(packed[at], sample->memory[sample->places[offset + at]]);
    free(packed);
}

static void check_unpack(const struct sample *sample, int64_t offset, int64_t size)
{
    char *packed = random_bytes(size), *expected = copy_of(sample->memory, sample->span);
    for (int64_t at = 0; at < size; at++)
        expected[sample->places[offset + at]] = packed[at];
    datatype_unpack(sample->model->type, buffer_in(sample, sample->memory), offset, packed, size);
    CHECK(memcmp(sample->memory, expected, sample->span) == 0);
    free(packed);
    free(expected);
}

static void check_list(const struct sample *sample, int64_t offset, int64_t size)
{
    for (int64_t end = offset + size; offset < end;) {
        struct iovec runs[8];
        int count = (int)random_between(1, COUNT_OF(runs));
        int64_t stop =
            offset + datatype_to_iovec(sample->model->type, buffer_in(sample, sample->memory),
                                       offset, end - offset, runs, &count);
        CHECK(stop > offset && stop <= end);
        for (int run = 0; run < count; run++) {
            CHECK(run == 0 || sample->places[offset] != sample->places[offset - 1] + 1);
            for (size_t at = 0; at < runs[run].iov_len; at++)
                CHECK((char *)runs[run].iov_base + at == sample->memory + sample->places[offset++]);
        }
        CHECK_EQUAL(offset, stop);
    }
}

static void check_copy(const struct sample *from, const struct sample *to)
{
    int64_t common = MIN(from->size, to->size), offset = random_below(2) * random_below(common);
    int64_t size = random_below(2) ? common - offset : random_between(0, common - offset);
    char *expected = copy_of(to->memory, to->span);
    for (int64_t at = offset; at < offset + size; at++)
        expected[to->places[at]] = from->memory[from->places[at]];
    datatype_copy(from->model->type, buffer_in(from, from->memory), to->model->type,
                  buffer_in(to, to->memory), offset, size);
    CHECK(memcmp(to->memory, expected, to->span) == 0);
    free(expected);
}

/* Cuts each long to what external32 holds, and says whether any was changed. */
static bool narrow_longs(const struct sample *sample)
{
    const struct model *model = sample->model;
    bool changed = false;
    for (int64_t at = 0, *place = sample->places; at < sample->count * model->count; at++) {
        struct entry entry = model->entries[at % model->count];
        for (int byte = 4; entry.type == WEFT_LONG && byte < 8; byte++) {
            char sign = (char)(sample->memory[place[3]] & 0x80 ? 0xff : 0);
            changed |= sample->memory[place[byte]] != sign;
            sample->memory[place[byte]] = sign;
        }
        place += entry_size(entry);
    }
    return changed;
}

static void check_external_refusal(const struct sample *sample)
{
    const struct datatype *type = sample->model->type;
    char *external = check_allocate(sample->count * type->external_size);
    int error = external32_pack(type, buffer_in(sample, sample->memory), sample->count, external);
    free(external);
    CHECK_EQUAL(error ? error_class(error) : 0,
                narrow_longs(sample) ? WEFT_ERR_VALUE_TOO_LARGE : 0);
}

/* All basic types here are written as their low bytes in reverse; a long has only four. */
static void check_external(const struct sample *sample)
{
    const struct model *model = sample->model;
    int64_t size = sample->count * model->type->external_size, *place = sample->places;
    char *external = check_allocate(size), *next = external;
    char *restored = random_bytes(sample->span), *expected = copy_of(restored, sample->span);
    CHECK_EQUAL(
        external32_pack(model->type, buffer_in(sample, sample->memory), sample->count, external),
        0);
    for (int64_t at = 0; at < sample->count * model->count; at++) {
        struct entry entry = model->entries[at % model->count];
        int64_t kept = entry.type == WEFT_LONG ? 4 : entry_size(entry);
        for (int64_t byte = 0; byte < kept; byte++)
            CHECK_EQUAL(next[kept - 1 - byte], expected[place[byte]] = sample->memory[place[byte]]);
        for (int64_t byte = kept; byte < entry_size(entry); byte++)
            expected[place[byte]] = (char)(next[0] & 0x80 ? 0xff : 0);
        next += kept;
        place += entry_size(entry);
    }
    CHECK(next == external + size);
    CHECK_EQUAL(
        external32_unpack(model->type, buffer_in(sample, restored), sample->count, external, size),
        sample->size);
    CHECK(memcmp(restored, expected, sample->span) == 0);
    free(external);
    free(restored);
    free(expected);
}

static void check_reduction(const struct sample *sample)
{
    struct datatype *type = sample->model->type;
    const struct op *op = op_predefined(WEFT_BXOR);
    if (!type->basic || type->basic->family != FAMILY_INTEGER)
        return;
    CHECK_EQUAL(op_check(op, type), 0);
    char *right = random_bytes(sample->span), *result = random_bytes(sample->span);
    char *expected = copy_of(result, sample->span), *packed = check_allocate(sample->size);
    for (int64_t at = 0; at < sample->size; at++) {
        packed[at] = right[sample->places[at]];
        expected[sample->places[at]] = (char)(sample->memory[sample->places[at]] ^ packed[at]);
    }
    CHECK_EQUAL(op_apply(op, type, buffer_in(sample, sample->memory), buffer_in(sample, right),
                         buffer_in(sample, result), sample->count),
                0);
    CHECK(memcmp(result, expected, sample->span) == 0);

    int64_t cut = random_below(sample->size / type->basic->size) * type->basic->size;
    op_accumulate(op, type, buffer_in(sample, result), cut, packed + cut, sample->size - cut);
    op_accumulate(op, type, buffer_in(sample, result), 0, packed, cut);
    for (int64_t at = 0; at < sample->size; at++)
        expected[sample->places[at]] = sample->memory[sample->places[at]];
    CHECK(memcmp(result, expected, sample->span) == 0);
    free(right);
    free(result);
    free(expected);
    free(packed);
}

/* Not commutative: inout = in - inout, on every byte of the data. */
static void subtract_bytes(user_function function, const void *in, void *inout, int64_t count,
                           struct datatype *type)
{
    CHECK(function == (user_function)subtract_bytes);
    int64_t size = count * type->size;
    char *left = check_allocate(size), *right = check_allocate(size);
    datatype_pack(type, in, 0, left, size);
    datatype_pack(type, inout, 0, right, size);
    for (int64_t at = 0; at < size; at++)
        right[at] = (char)(left[at] - right[at]);
    datatype_unpack(type, inout, 0, right, size);
    free(left);
    free(right);
}

static void check_user_op(const struct sample *sample)
{
    struct op *op;
    CHECK_EQUAL(
        weft_op_create((struct reduce_callback){(user_function)subtract_bytes, subtract_bytes},
                       false, &op),
        0);
    char *memory[] = {random_bytes(sample->span), random_bytes(sample->span),
                      random_bytes(sample->span)};
    char *result = memory[random_below(3)], *expected = copy_of(result, sample->span);
    for (const int64_t *place = sample->places; place < sample->places + sample->size; place++)
        expected[*place] = (char)(memory[0][*place] - memory[1][*place]);
    CHECK_EQUAL(op_apply(op, sample->model->type, buffer_in(sample, memory[0]),
                         buffer_in(sample, memory[1]), buffer_in(sample, result), sample->count),
                0);
    CHECK(memcmp(result, expected, sample->span) == 0);
    for (size_t side = 0; side < COUNT_OF(memory); side++)
        free(memory[side]);
    free(expected);
    CHECK_EQUAL(weft_op_free(&op), 0);
}

/* Whatever a damaged description is taken for, its data stays within its bounds. */
static void check_damaged(int64_t *words, int64_t count)
{
    static const int64_t oddities[] = {-1,
                                       0,
                                       1,
                                       2,
                                       127,
                                       128,
                                       129,
                                       INT32_MAX,
                                       INT64_MAX,
                                       INT64_MIN,
                                       INT64_MAX / 2,
                                       WEFT_COMBINER_STRUCT,
                                       WEFT_COMBINER_DARRAY,
                                       WEFT_COMBINER_NAMED};
    int64_t at = random_below(count), before = words[at];
    words[at] = random_below(2) ? oddities[random_below(COUNT_OF(oddities))]
                                : before + random_between(-2, 2);
    int64_t size = (random_below(8) ? count : random_below(count)) * (int64_t)sizeof *words;
    char *bytes = copy_of((char *)words, size);
    words[at] = before;
    struct datatype *type;
    if (datatype_deserialise(bytes, size, &type) == 0) {
        struct iovec runs[16];
        int run_count = COUNT_OF(runs);
        int64_t offset = type->size ? random_below(type->size) : 0;
        datatype_to_iovec(type, NULL, offset, MIN(type->size - offset, KIB), runs, &run_count);
        for (int run = 0; run < run_count; run++)
            CHECK((uint64_t)runs[run].iov_base - type->true_lower_bound + runs[run].iov_len <=
                  (uint64_t)type->true_extent);
        datatype_release(type);
    }
    free(bytes);
}

static void check_serialised(const struct sample *sample)
{
    void *bytes;
    int64_t size;
    struct datatype *copy;
    CHECK_EQUAL(datatype_serialise(sample->model->type, &bytes, &size), 0);
    /* The peer may have been built for another ABI. */
    enum bounds_rule own = datatype_bounds_rule;
    datatype_bounds_rule = random_below(BOUNDS_RULES);
    CHECK_EQUAL(datatype_deserialise(bytes, size, &copy), 0);
    datatype_bounds_rule = own;
    check_bounds(sample->model, copy);
    CHECK(copy->basic == sample->model->type->basic && copy->committed);
    check_pack(sample, copy, 0, sample->size);
    datatype_release(copy);
    for (int attempt = 0; attempt < 10; attempt++)
        check_damaged(bytes, size / (int64_t)sizeof(int64_t));
    free(bytes);
}

static struct sample random_sample(const struct model *model)
{
    int64_t most = MEMORY_LIMIT / 16 / MAX(model->size, llabs(model->extent));
    return sample_of(model, random_between(1, MAX(MIN(most, random_below(3) ? 5 : 150), 1)));
}

static void check_sample(const struct sample *sample)
{
    for (int attempt = 0; attempt < 4; attempt++) {
        int64_t offset = attempt ? random_below(sample->size) : 0;
        int64_t size = attempt ? random_between(0, sample->size - offset) : sample->size;
        check_pack(sample, sample->model->type, offset, size);
        check_list(sample, offset, size);
        if (!sample->overlaps)
            check_unpack(sample, offset, size);
    }
    check_serialised(sample);
    if (sample->overlaps)
        return;
    check_external_refusal(sample);
    check_external(sample);
    check_reduction(sample);
    check_user_op(sample);
    struct model other = random_model((int)random_below(3));
    if (other.size > 0) {
        struct sample source = random_sample(&other);
        check_copy(&source, sample);
        sample_free(&source);
    }
    model_free(&other);
    struct sample twin = sample_of(sample->model, sample->count);
    check_copy(&twin, sample);
    sample_free(&twin);
}

/* Long runs on either side take their own way through a copy. */
static void check_long_runs(void)
{
    struct model models[2] = {0};
    struct sample samples[2];
    for (int side = 0; side < 2; side++) {
        int64_t length = side ? 3 : 100, blocks = 900 / length;
        for (int64_t at = 0; at < blocks * length; at++)
            model_add(&models[side], WEFT_DOUBLE, 8 * (at + at / length));
        CHECK_EQUAL(weft_type_vector(blocks, length, length + 1, datatype_predefined(WEFT_DOUBLE),
                                     &models[side].type, false),
                    0);
        model_measure(&models[side]);
        samples[side] = sample_of(&models[side], 3);
    }
    for (int round = 0; round < 20; round++) {
        check_unpack(&samples[round % 2], 0, samples[0].size);
        check_copy(&samples[round % 2], &samples[1 - round % 2]);
    }
    for (int side = 0; side < 2; side++) {
        sample_free(&samples[side]);
        model_free(&models[side]);
    }
}

struct padded {
    char before[3000];
    int64_t value;
    char after[3000];
};

static void add_whole_structs(user_function function, const void *in, void *inout, int64_t count,
                              struct datatype *type)
{
    CHECK(function && type->extent == sizeof(struct padded));
    for (int64_t at = 0; at < count; at++) {
        struct padded sum = {.value = ((const struct padded *)in)[at].value +
                                      ((struct padded *)inout)[at].value};
        ((struct padded *)inout)[at] = sum;
    }
}

/* The copy that a user's op gets has room for the padding, however large. */
static void check_padded_user_op(void)
{
    struct datatype *value, *type;
    struct op *op;
    CHECK_EQUAL(weft_type_create_hindexed_block(1, 1, &(int64_t){offsetof(struct padded, value)},
                                                datatype_predefined(WEFT_INT64_T), &value, false),
                0);
    CHECK_EQUAL(weft_type_create_resized(value, 0, sizeof(struct padded), &type, false), 0);
    CHECK_EQUAL(weft_op_create(
                    (struct reduce_callback){(user_function)add_whole_structs, add_whole_structs},
                    true, &op),
                0);
    static struct padded left[2] = {{.value = 1}, {.value = 2}},
                         right[2] = {{.value = 10}, {.value = 20}};
    for (int count = 1; count <= 2; count++)
        CHECK_EQUAL(op_apply(op, type, left, right, left, count), 0);
    CHECK(left[0].value == 21 && left[1].value == 22);
    CHECK(weft_op_free(&op) == 0 && weft_type_free(&type) == 0 && weft_type_free(&value) == 0);
}

int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        random_seed(round);
        datatype_bounds_rule = round % BOUNDS_RULES;
        struct model model = random_model((int)random_between(1, 4));
        check_bounds(&model, model.type);
        check_signature(&model);
        if (model.size > 0 && model.true_upper - model.true_lower < MEMORY_LIMIT) {
            struct sample sample = random_sample(&model);
            check_sample(&sample);
            sample_free(&sample);
        }
        model_free(&model);
    }
    datatype_bounds_rule = BOUNDS_OF_STANDARD;
    check_long_runs();
    check_padded_user_op();
    for (uint32_t index = OBJECT_FIRST_DYNAMIC; index < object_tables[OBJECT_DATATYPE].capacity;
         index++) {
        const struct datatype *left_over = object_find(OBJECT_DATATYPE, index);
        CHECK(!left_over || left_over->permanent);
    }
    return 0;
}
