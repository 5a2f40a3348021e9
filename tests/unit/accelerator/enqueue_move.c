/* enqueue_move and its kernel's source against the host's packing, for random types and ranges; how
 * many calls of the driver it takes; and the life of a type's tree on the device. */
#include "mock_device.h"
#include "typemap.h"

enum { ROUNDS = 8000 };

static struct device_queue *const first_queue = &mock.device.queues[0];

static bool overlaps(const struct mock_buffer *buffer, int64_t size)
{
    char *ones = memset(check_allocate(size), 1, size), *zeros = check_allocate(size);
    char *with_ones = mock_expect(buffer, ones, size),
         *with_zeros = mock_expect(buffer, zeros, size);
    for (int64_t at = 0; at < buffer->span; at++)
        size -= with_ones[at] != with_zeros[at];
    free(ones);
    free(zeros);
    free(with_ones);
    free(with_zeros);
    return size != 0;
}

static void check_move(const struct mock_buffer *from, const struct mock_buffer *to, int64_t size)
{
    char *packed = check_allocate(size);
    datatype_pack(from->data.type, from->host, from->data.offset, packed, size);
    char *expected = mock_expect(to, packed, size);
    mock.launches = mock.copies = 0;
    CHECK_EQUAL(enqueue_move(first_queue, from->data, to->data, size), 0);
    mock_finish();
    CHECK(memcmp(to->memory, expected, to->span) == 0);
    free(packed);
    free(expected);
}

/* Gives a buffer with a random offset, and lowers `*size` to what lies beyond that. */
static struct mock_buffer random_buffer(const struct model *model, bool is_even, int64_t *size)
{
    int64_t count = random_between(1, 1 + 400 / (model->count + 1));
    count = MIN(count, 1 + 16 * KIB / (llabs(model->extent) + 1));
    struct mock_buffer buffer =
        mock_buffer_of(model->type, count, is_even ? 0 : (int)random_below(16));
    buffer.data.offset =
        random_below(2) * random_between(0, count * model->size) & (is_even ? -16 : -1);
    *size = MIN(*size, count * model->size - buffer.data.offset);
    return buffer;
}

static void check_random_types(bool mixed)
{
    struct model models[] = {random_model((int)random_below(5)),
                             random_model((int)random_below(5))};
    bool is_even = random_below(3);
    int64_t size = INT64_MAX;
    struct mock_buffer from = random_buffer(&models[0], is_even, &size);
    struct mock_buffer to = random_buffer(&models[1], is_even, &size);
    size = random_below(2) ? size : random_between(0, size);
    from.data.buffer = mock_tagged(from.host, mixed);
    if (!overlaps(&to, size)) {
        check_move(&from, &to, size);
        /* Any other copies are of trees. */
        CHECK(mixed || mock.refuses_kernels || mock.copies <= 1 + mock.launches);
        CHECK(mock.launches <= (!mixed && !mock.refuses_kernels));
    }
    free(from.memory);
    free(to.memory);
    model_free(&models[0]);
    model_free(&models[1]);
}

static void check_division(void)
{
    for (int round = 0; round < 100000; round++) {
        uint64_t power = UINT64_C(1) << random_between(1, 62);
        uint64_t value =
            random_below(2) ? power + random_between(-1, 1) : 1 + random_next() % power;
        uint64_t last = INT64_MAX / value * value;
        uint64_t dividends[] = {0, value - 1, value, last - 1, last, INT64_MAX, random_next() >> 1};
        for (size_t at = 0; at < COUNT_OF(dividends); at++)
            CHECK_EQUAL(divide(dividends[at], divisor_of(value)), dividends[at] / value);
    }
}

/* Packs `count` elements of the type. */
static void check_pack(const struct datatype *type, int64_t count)
{
    struct mock_buffer from = mock_buffer_of(type, count, 0);
    struct mock_buffer to = mock_buffer_of(datatype_predefined(WEFT_BYTE), count * type->size, 0);
    check_move(&from, &to, count * type->size);
    free(from.memory);
    free(to.memory);
}

static struct datatype *subarray(int dimensions, const int64_t *sizes, const int64_t *subsizes)
{
    struct datatype *type;
    CHECK_EQUAL(weft_type_create_subarray(dimensions, sizes, subsizes, (int64_t[8]){0},
                                          WEFT_ORDER_C, datatype_predefined(WEFT_DOUBLE), &type,
                                          false),
                0);
    return type;
}

/* A subarray needs no tree, unless it has very many dimensions. */
static void check_subarray(int dimensions, const int64_t *sizes, const int64_t *subsizes,
                           unsigned unit, int trees)
{
    struct datatype *type = subarray(dimensions, sizes, subsizes);
    check_pack(type, 2);
    CHECK(mock.launches == 1 && mock.copies == trees);
    CHECK_EQUAL(mock.latest_launch.move.from.unit, unit);
    CHECK_EQUAL(weft_type_free(&type), 0);
}

/* Two of `old`, unevenly around a byte. Frees `old`. */
static struct datatype *doubled(struct datatype *old)
{
    struct datatype *type, *parts[] = {old, datatype_predefined(WEFT_CHAR), old};
    int64_t places[] = {0, old->extent + 1, old->extent + 4};
    CHECK_EQUAL(weft_type_create_struct(3, (int64_t[]){1, 1, 1}, places, parts, &type, false), 0);
    if (!old->permanent)
        CHECK_EQUAL(weft_type_free(&old), 0);
    return type;
}

static void check_merged_rows(void)
{
    struct datatype *face = subarray(3, (int64_t[]){20, 20, 20}, (int64_t[]){20, 20, 1});
    check_pack(face, 1);
    CHECK_EQUAL(mock.copies, 1);
    CHECK_EQUAL(weft_type_free(&face), 0);
    check_pack(datatype_predefined(WEFT_SHORT_INT), 1);
    CHECK_EQUAL(mock.copies, 2);
    check_pack(datatype_predefined(WEFT_SHORT_INT), 1000);
    CHECK(mock.copies <= 3);
}

/* A type of a terabyte, and of 2^39 runs, whose memory is never touched. */
static void check_huge_type(void)
{
    struct datatype *type = datatype_predefined(WEFT_CHAR);
    for (int depth = 0; depth < 39; depth++)
        type = doubled(type);
    struct mock_buffer to = mock_buffer_of(datatype_predefined(WEFT_BYTE), 1, 0);
    for (int round = 0; round < 200; round++) {
        struct iovec run;
        int64_t offset = random_below(2 * type->size);
        datatype_to_iovec(type, NULL, offset, 1, &run, &(int){1});
        char byte = (char)round;
        void *buffer = mock_tagged((void *)((uintptr_t)&byte - (uintptr_t)run.iov_base), false);
        CHECK_EQUAL(
            enqueue_move(first_queue, (struct typed_data){type, buffer, offset}, to.data, 1), 0);
        mock_finish();
        CHECK_EQUAL(*to.host, byte);
    }
    CHECK(mock.latest_take < 16 * (size_t)KIB);
    CHECK_EQUAL(weft_type_free(&type), 0);
    free(to.memory);
}

/* Any launch gives back what freed types have left. Returns how many blocks are still held. */
static int collect(void)
{
    check_pack(datatype_predefined(WEFT_DOUBLE_INT), 2);
    return mock.blocks_held;
}

static void check_life_of_trees(void)
{
    int held = collect();
    struct datatype *type = doubled(datatype_predefined(WEFT_CHAR));
    struct mock_buffer from = mock_buffer_of(type, 1, 0);
    char results[QUEUE_KINDS][3], expected[3];
    datatype_pack(type, from.host, 0, expected, 3);
    for (int failing = 1; failing <= 2; failing++) {
        mock.failing_take = failing;
        CHECK_EQUAL(error_class(enqueue_move(first_queue, from.data, typed_bytes(results), 3)),
                    WEFT_ERR_NO_MEM);
        CHECK_EQUAL(mock.blocks_held, held);
    }

    check_pack(type, 1);
    CHECK_EQUAL(mock.copies, 1);
    check_pack(type, 5);
    CHECK_EQUAL(mock.copies, 0);
    mock_reset();
    check_pack(type, 1);
    CHECK(mock.copies == 1 && mock.blocks_held == held + 1);

    for (int kind = 0; kind < QUEUE_KINDS; kind++)
        CHECK_EQUAL(
            enqueue_move(&mock.device.queues[kind], from.data, typed_bytes(results[kind]), 3), 0);
    CHECK_EQUAL(weft_type_free(&type), 0);
    CHECK_EQUAL(collect(), held);
    for (int kind = 0; kind < QUEUE_KINDS; kind++)
        CHECK(memcmp(results[kind], expected, 3) == 0);
    free(from.memory);
}

static int batched_done;

static void count_done(struct device_completion *completion, int error)
{
    CHECK(error == 0 && completion->error == 0);
    batched_done++;
}

/* Runs of random sizes and alignments. */
static void check_batch(int count)
{
    enum { MOST = 2 * BATCH_RUNS + 2 };
    struct mock_buffer from[MOST], to[MOST];
    struct device_completion completions[MOST];
    char *expected[MOST];
    mock.launches = mock.copies = batched_done = 0;
    for (int at = 0; at < count; at++) {
        int64_t size = random_between(1, random_below(4) ? 40 : 5000);
        from[at] = mock_buffer_of(datatype_predefined(WEFT_BYTE), size, 1 << random_below(6) & 15);
        to[at] = mock_buffer_of(datatype_predefined(WEFT_BYTE), size, 1 << random_below(6) & 15);
        expected[at] = mock_expect(&to[at], from[at].host, size);
        completions[at] = (struct device_completion){.done = count_done};
        CHECK(enqueue_in_batch(&mock.device, from[at].data, to[at].data, size, &completions[at]));
    }
    enqueue_flush_batch(&mock.device);
    mock_finish();
    CHECK_EQUAL(batched_done, count);
    CHECK_EQUAL(mock.copies, mock.refuses_kernels ? count : count % BATCH_RUNS == 1);
    CHECK_EQUAL(mock.launches, mock.refuses_kernels ? 0 : (count + BATCH_RUNS - 2) / BATCH_RUNS);
    for (int at = 0; at < count; at++) {
        CHECK(memcmp(to[at].memory, expected[at], to[at].span) == 0);
        free(from[at].memory);
        free(to[at].memory);
        free(expected[at]);
    }
}

static void check_batches(void)
{
    for (int round = 0; round < 200; round++)
        check_batch(1 + round % (2 * BATCH_RUNS + 2));
}

int main(void)
{
    mock_reset();
    device_load_kernel(&mock.device, KERNEL_MOVE);
    CHECK_EQUAL(mock.loads, KERNEL_KINDS);
    check_division();
    check_life_of_trees();
    check_huge_type();
    check_batches();
    check_subarray(3, (int64_t[]){9, 9, 9}, (int64_t[]){8, 8, 1}, 8, 0);
    check_subarray(4, (int64_t[]){5, 5, 5, 6}, (int64_t[]){4, 3, 2, 4}, 16, 0);
    check_subarray(7, (int64_t[]){3, 3, 3, 3, 3, 3, 4}, (int64_t[]){2, 2, 2, 2, 2, 2, 2}, 16, 1);
    for (int round = 0; round < ROUNDS; round++)
        check_random_types(false);

    mock.allocation_size = 128;
    for (int round = 0; round < ROUNDS / 4; round++)
        check_random_types(true);

    mock.allocation_size = 0;
    mock.refuses_kernels = true;
    mock_reset();
    check_merged_rows();
    check_batches();
    for (int round = 0; round < ROUNDS / 4; round++)
        check_random_types(false);
    return 0;
}
