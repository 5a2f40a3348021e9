/* How a kernel finds a packed byte in memory: a dataloop (datatype/dataloop.h) without pointers.
 * Its outer loops are in the kernel's arguments, which is all of a nested vector or a subarray.
 * What lies inside them is a tree in the device's memory. Addresses and distances wrap around. */
#pragma once

#include "accelerator/kernels/target.h"

/* A GPU has no instruction to divide, so a size comes with its reciprocal. */
struct divisor {
    uint64_t value, multiplier, shift;
};

/* For the host. */
static inline struct divisor divisor_of(uint64_t value)
{
    struct divisor divisor = {value, (UINT64_C(1) << 63) + 1, 0};
    if (value > 1) {
        divisor.shift = 64 - __builtin_clzll(value - 1);
        divisor.multiplier = (uint64_t)(((__uint128_t)1 << (63 + divisor.shift)) / value) + 1;
    }
    return divisor;
}

/* For a dividend below 2^63. */
static ALWAYS_INLINE uint64_t divide(uint64_t dividend, struct divisor divisor)
{
    return multiply_high(2 * dividend, divisor.multiplier) >> (unsigned)divisor.shift;
}

/* Iterations of `size` packed bytes, `stride` bytes apart. */
struct layout_loop {
    struct divisor size;
    uint64_t stride;
};

/* The widest unit that divides all the numbers that were ORed together. */
static ALWAYS_INLINE unsigned unit_of(uint64_t numbers)
{
    unsigned low = (unsigned)numbers | CHUNK_BYTES;
    return low & -low;
}

enum { LAYOUT_LOOPS = 5 };

struct layout {
    uint64_t address;
    uint64_t offset; /* the packed byte that the kernel counts from; 0 in contiguous data */
    uint64_t tree;   /* the address of the sequence that is the innermost loop's body, or 0 */
    uint32_t unit;   /* so many bytes at a time are contiguous and aligned */
    uint32_t loop_count;
    struct layout_loop loops[LAYOUT_LOOPS];
};

static ALWAYS_INLINE bool layout_is_contiguous(const struct layout *layout)
{
    return !layout->loop_count && !layout->tree;
}

/* The nodes of a tree name each other by their distance from its start, and 0 means none. A
 * sequence is followed by its parts' displacements. */
struct tree_sequence {
    uint64_t count;
    uint64_t starts; /* of the parts; none if all have the size and body below */
    uint64_t loops;  /* one for each part; none if all are runs */
    struct divisor part_size;
    uint64_t part_body;
};

struct tree_loop {
    struct layout_loop loop;
    uint64_t body;
};

/* What a search has found so far: the wanted byte is `offset` packed bytes past `address`. */
struct place {
    uint64_t address, offset;
};

static ALWAYS_INLINE struct place enter_loop(struct place place, struct layout_loop loop)
{
    uint64_t iteration = divide(place.offset, loop.size);
    place.address += iteration * loop.stride;
    place.offset -= iteration * loop.size.value;
    return place;
}

static ALWAYS_INLINE uint64_t load_word(uint64_t array, uint64_t index)
{
    return load_unit(array + index * sizeof(uint64_t), sizeof(uint64_t)).low;
}

#define MEMBER(node, type, name) load_word((node) + offsetof(struct type, name), 0)

static ALWAYS_INLINE struct divisor load_divisor(uint64_t address)
{
    struct divisor divisor = {MEMBER(address, divisor, value), MEMBER(address, divisor, multiplier),
                              MEMBER(address, divisor, shift)};
    return divisor;
}

static ALWAYS_INLINE uint64_t find_part(uint64_t starts, uint64_t count, uint64_t offset)
{
    uint64_t low = 0;
    while (count > 1) {
        if (load_word(starts, low + count / 2) <= offset)
            low += count / 2;
        count -= count / 2;
    }
    return low;
}

/* Moves `place` to the part that holds its byte, and returns the body of that. */
static ALWAYS_INLINE uint64_t enter_sequence(uint64_t tree, uint64_t sequence, struct place *place)
{
    uint64_t starts = MEMBER(sequence, tree_sequence, starts);
    uint64_t displacements = sequence + sizeof(struct tree_sequence);
    if (!starts) {
        struct divisor size = load_divisor(sequence + offsetof(struct tree_sequence, part_size));
        uint64_t part = divide(place->offset, size);
        place->address += load_word(displacements, part);
        place->offset -= part * size.value;
        return MEMBER(sequence, tree_sequence, part_body);
    }
    uint64_t loops = MEMBER(sequence, tree_sequence, loops);
    uint64_t part = find_part(tree + starts, MEMBER(sequence, tree_sequence, count), place->offset);
    place->address += load_word(displacements, part);
    place->offset -= load_word(tree + starts, part);
    if (!loops)
        return 0;
    uint64_t node = tree + loops + part * sizeof(struct tree_loop);
    struct layout_loop loop = {load_divisor(node + offsetof(struct tree_loop, loop.size)),
                               MEMBER(node, tree_loop, loop.stride)};
    *place = enter_loop(*place, loop);
    return MEMBER(node, tree_loop, body);
}

static ALWAYS_INLINE uint64_t locate(const struct layout *layout, uint64_t offset)
{
    struct place place = {layout->address, layout->offset + offset};
    NOT_UNROLLED
    for (uint32_t level = 0; level < layout->loop_count; level++)
        place = enter_loop(place, layout->loops[level]);
    if (layout->tree) {
        uint64_t body = 0;
        do
            body = enter_sequence(layout->tree, layout->tree + body, &place);
        while (body);
    }
    return place.address + place.offset;
}
