/* enqueue_reduce and its kernel's source against op_apply, bit for bit: every op on every
 * predefined type, with special numbers, in random layouts and alignments. */
#include "datatype/calls.h"
#include "mock_device.h"
#include "special_numbers.h"

enum { ROUNDS = 64, MOST = 300, ROOM = MOST * 16 };

/* The basic type itself, its packed bytes, a vector or a list. */
static struct datatype *random_layout(struct datatype *basic)
{
    struct datatype *type = random_below(2) ? basic : datatype_predefined(WEFT_BYTE);
    int64_t length = random_between(1, 4), style = random_below(4);
    if (style == 0)
        CHECK_EQUAL(weft_type_create_hvector(3, length, length * basic->extent + random_below(17),
                                             basic, &type, false),
                    0);
    if (style == 1)
        CHECK_EQUAL(weft_type_indexed(3, (int64_t[]){length, 4, 2}, (int64_t[]){12, 0, 6}, basic,
                                      &type, false),
                    0);
    return type;
}

static void fill(char *elements, const struct datatype *basic, int64_t count)
{
    int64_t size = basic->family == FAMILY_PAIR      ? basic->contents.types[0]->size
                   : basic->family == FAMILY_COMPLEX ? basic->size / 2
                                                     : basic->size;
    fill_with_special_numbers(elements, count * basic->extent, (int)size);
}

/* `skew` is that of all three buffers, which are then contiguous, or -1. */
static void check_reduce(const struct op *op, struct datatype *basic, int skew)
{
    static char elements[3][ROOM], packed[ROOM];
    int64_t count = random_between(1, random_below(4) ? 40 : MOST), size = count * basic->size;
    struct mock_buffer buffers[3];
    for (int side = 0; side < 3; side++) {
        const struct datatype *type = skew < 0 ? random_layout(basic) : basic;
        int64_t offset = skew < 0 ? random_below(3) * basic->size : 0;
        buffers[side] = mock_buffer_of(type, (offset + size) / type->size + 1,
                                       skew < 0 ? 1 << random_below(6) & 15 : skew);
        buffers[side].data.offset = offset;
        fill(elements[side], basic, count);
        datatype_pack(basic, elements[side], 0, packed, size);
        datatype_unpack(type, buffers[side].host, offset, packed, size);
    }
    CHECK_EQUAL(op_apply(op, basic, elements[0], elements[1], elements[2], count), 0);
    datatype_pack(basic, elements[2], 0, packed, size);
    const struct mock_buffer *result = &buffers[random_below(3)];
    char *expected = mock_expect(result, packed, size);

    CHECK_EQUAL(enqueue_reduce(mock.device.queues, op, basic, buffers[0].data, buffers[1].data,
                               result->data, size),
                0);
    mock_finish();
    if (memcmp(result->memory, expected, result->span) != 0)
        CHECK_FAIL("%s on %s is wrong", op_label(op->object.index), basic->name);
    if (skew >= 0 && skew % basic->size == 0 && basic->family != FAMILY_PAIR)
        CHECK_EQUAL(mock.latest_launch.reduce.left.unit, CHUNK_BYTES);
    free(expected);
    for (int side = 0; side < 3; side++) {
        struct datatype *type = (struct datatype *)buffers[side].data.type;
        if (!type->permanent)
            CHECK_EQUAL(weft_type_free(&type), 0);
        free(buffers[side].memory);
    }
}

static void check_type(struct datatype *basic)
{
    const struct datatype *number = basic->family == FAMILY_PAIR ? basic->contents.types[0] : basic;
    bool has_kernel = number->format != NUMBER_LONG_DOUBLE && number->format != NUMBER_QUAD;
    for (uint32_t index = WEFT_SUM; index < WEFT_REPLACE; index++) {
        const struct op *op = op_predefined(index);
        if (op_check(op, basic) != 0)
            continue;
        CHECK_EQUAL(device_can_reduce(&mock.device, op, basic), has_kernel);
        for (int round = 0; has_kernel && round < ROUNDS; round++)
            check_reduce(op, basic, round % 2 ? -1 : round / 2 % 16);
    }
    CHECK(!device_can_reduce(&mock.device, op_predefined(WEFT_REPLACE), basic));
}

int main(void)
{
    mock_reset();
    op_takes_bytes_as_integers = true;
    for (uint32_t index = 1; index < OBJECT_FIRST_DYNAMIC; index++)
        if (datatype_predefined(index)->basic)
            check_type(datatype_predefined(index));

    parameters.gpu_kernels = false;
    mock_reset();
    CHECK(!device_can_reduce(&mock.device, op_predefined(WEFT_SUM), datatype_predefined(WEFT_INT)));
    return 0;
}
