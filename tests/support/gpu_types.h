/* Buffers of random derived types in any memory. Each has a model: a copy on the host that gets
 * what the buffer should get, gaps included. Packing on the host has its own tests. */
#pragma once

#include "gpu.h"
#include "messages.h"

enum { MOST_BLOCKS = 40, TYPE_SIZE_LIMIT = 1 << 16, SPARSEST = 6, GUARD_BYTES = 48 };

struct bounds {
    MPI_Aint lower, extent, true_lower, true_extent;
    int size;
};

static inline struct bounds bounds_of(MPI_Datatype type)
{
    struct bounds bounds;
    MPI_Type_get_extent(type, &bounds.lower, &bounds.extent);
    MPI_Type_get_true_extent(type, &bounds.true_lower, &bounds.true_extent);
    MPI_Type_size(type, &bounds.size);
    return bounds;
}

static inline MPI_Datatype random_type(int depth);

/* Blocks of two types with gaps, listed in a random order. */
static inline MPI_Datatype random_list(MPI_Datatype old, bool is_struct)
{
    int count = (int)random_between(1, random_below(3) ? 4 : MOST_BLOCKS), lengths[MOST_BLOCKS];
    MPI_Aint places[MOST_BLOCKS], end = random_between(-3, 3) * 16;
    MPI_Datatype types[MOST_BLOCKS], other = random_type(0), made;
    for (int block = 0; block < count; block++) {
        int slot = (int)random_below(block + 1);
        if (slot < block) {
            lengths[block] = lengths[slot];
            places[block] = places[slot];
            types[block] = types[slot];
        }
        types[slot] = is_struct && random_below(2) ? other : old;
        struct bounds part = bounds_of(types[slot]);
        lengths[slot] = (int)random_between(block == 0, 5);
        places[slot] = end - part.lower;
        end += (lengths[slot] + random_below(2)) * part.extent;
    }
    if (is_struct)
        MPI_Type_create_struct(count, lengths, places, types, &made);
    else
        MPI_Type_create_hindexed(count, lengths, places, old, &made);
    MPI_Type_free(&other);
    return made;
}

static inline MPI_Datatype random_subarray(MPI_Datatype old)
{
    int dimensions = (int)random_between(1, 3), sizes[3], parts[3], starts[3];
    MPI_Datatype made;
    for (int at = 0; at < dimensions; at++) {
        parts[at] = (int)random_between(1, 6);
        starts[at] = (int)random_below(2);
        sizes[at] = starts[at] + parts[at] + (int)random_below(2);
    }
    MPI_Type_create_subarray(dimensions, sizes, parts, starts,
                             random_below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, old, &made);
    return made;
}

static inline MPI_Datatype random_wrapping(MPI_Datatype old)
{
    struct bounds inner = bounds_of(old);
    int count = (int)random_between(1, 12), length = (int)random_between(1, 9);
    int gap = (int)random_below(4), sign = random_below(4) ? 1 : -1;
    MPI_Datatype made;
    switch (random_below(7)) {
    case 0:
        MPI_Type_create_resized(old, inner.lower - gap, inner.extent + 4 * gap, &made);
        return made;
    case 1:
        MPI_Type_create_hvector(count, length, sign * (length * inner.extent + gap), old, &made);
        return made;
    case 2:
    case 3:
        MPI_Type_vector(count, length, sign * (length + gap), old, &made);
        return made;
    case 4:
        return random_subarray(old);
    default:
        return random_list(old, random_below(2));
    }
}

/* Its data lies within its bounds, and no byte is there twice. The caller frees it. */
static inline MPI_Datatype random_type(int depth)
{
    MPI_Datatype basics[] = {MPI_BYTE, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX}, made;
    if (depth == 0) {
        MPI_Type_dup(basics[random_below(COUNT_OF(basics))], &made);
        return made;
    }
    MPI_Datatype old = random_type(depth - 1);
    made = random_wrapping(old);
    struct bounds is = bounds_of(made);
    bool fits = is.size <= TYPE_SIZE_LIMIT && is.extent <= (MPI_Aint)SPARSEST * is.size &&
                is.true_lower >= is.lower && is.true_lower + is.true_extent <= is.lower + is.extent;
    MPI_Type_free(fits ? &old : &made);
    return fits ? made : old;
}

struct typed_buffer {
    struct gpu_buffer memory;
    char *model, *start; /* MPI is given `start` */
    MPI_Datatype type;
    int count, bytes;
};

#define TYPED(buffer) (buffer).start, (buffer).count, (buffer).type

/* Holds at least `bytes`, and takes the type over. It may start at any address. */
static inline struct typed_buffer typed_create_as(MPI_Datatype type, enum memory_kind kind,
                                                  int bytes)
{
    MPI_Type_commit(&type);
    struct bounds bounds = bounds_of(type);
    struct typed_buffer buffer = {.type = type, .count = (bytes + bounds.size - 1) / bounds.size};
    size_t margin = GUARD_BYTES + (size_t)(random_below(3) ? 0 : random_below(16));
    size_t room = margin + (size_t)(buffer.count * bounds.extent) + GUARD_BYTES;
    buffer.bytes = buffer.count * bounds.size;
    buffer.model = memset(check_allocate(room), 0x5a, room);
    buffer.memory = gpu_upload(kind, buffer.model, room);
    buffer.start = (char *)((uintptr_t)buffer.memory.start + margin - (uintptr_t)bounds.lower);
    return buffer;
}

/* Contiguous, and holds exactly `bytes`. */
static inline struct typed_buffer typed_create_plain(enum memory_kind kind, int bytes)
{
    MPI_Datatype type;
    MPI_Type_dup(MPI_BYTE, &type);
    return typed_create_as(type, kind, bytes);
}

/* Ranks that have drawn the same numbers get the same type. */
static inline struct typed_buffer typed_create(enum memory_kind kind, int bytes)
{
    if (random_below(3) == 0)
        return typed_create_plain(kind, bytes);
    return typed_create_as(random_type((int)random_between(1, 4)), kind, bytes);
}

static inline void *typed_model_start(const struct typed_buffer *buffer)
{
    return (void *)((uintptr_t)buffer->model +
                    ((uintptr_t)buffer->start - (uintptr_t)buffer->memory.start));
}

/* The buffer's first `bytes` should now hold those of `pattern_make(seed, ...)`. */
static inline void typed_expect(struct typed_buffer *buffer, int64_t seed, int bytes)
{
    void *start = typed_model_start(buffer);
    unsigned char *packed = check_allocate((size_t)buffer->bytes);
    if (bytes < buffer->bytes)
        MPI_Pack(start, buffer->count, buffer->type, packed, buffer->bytes, &(int){0}, WORLD);
    for (int at = 0; at < bytes; at++)
        packed[at] = pattern_at(seed, at);
    MPI_Unpack(packed, buffer->bytes, &(int){0}, start, buffer->count, buffer->type, WORLD);
    free(packed);
}

static inline void typed_fill(struct typed_buffer *buffer, int64_t seed)
{
    typed_expect(buffer, seed, buffer->bytes);
    gpu_copy(buffer->memory.start, buffer->model, buffer->memory.size);
}

#define CHECK_TYPED(buffer) CHECK_BUFFER((buffer).memory, (buffer).model)

static inline void typed_free(struct typed_buffer *buffer)
{
    MPI_Type_free(&buffer->type);
    gpu_free(buffer->memory);
    free(buffer->model);
}

/* Each rank gets its own, though all draw the same numbers. */
static inline enum memory_kind own_memory_kind(void)
{
    enum memory_kind own = HOST_MEMORY;
    for (int each = 0; each < size; each++) {
        enum memory_kind kind = random_memory_kind();
        own = each == rank ? kind : own;
    }
    return own;
}

/* Mostly near a power of two, where protocols and pieces change. */
static inline int random_size(int most_bits)
{
    int power = 1 << random_below(most_bits + 1);
    return (int)(random_below(2) ? power + random_between(-1, 1)
                                 : random_between(power / 2, power));
}
