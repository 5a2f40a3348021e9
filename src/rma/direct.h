/* Operations on memory that this process can reach.
 *
 * In a mapped window, an update of one machine word is a CPU atomic. Anything else is done with
 * plain stores and vector kernels while the target is *guarded*. The two exclude each other as in
 * Dekker's algorithm: each announces itself and then looks for the other. So updates of words never
 * wait for one another, and long updates run at the speed of memory. */
#pragma once

#include "base/copy.h"
#include "rma/access.h"

void direct_update(struct window *window, const struct access *access);

/* Each of these takes and gives a word of 1, 2, 4 or 8 bytes in the low bytes of an integer. */
uint64_t word_update(void *word, const struct datatype *type, uint32_t op, uint64_t operand);
uint64_t word_swap_if(void *word, int64_t size, uint64_t expected, uint64_t desired);

static ALWAYS_INLINE void direct_copy(struct typed_buffer from, struct typed_buffer to,
                                      int64_t size)
{
    if (LIKELY(from.type->contiguous && to.type->contiguous))
        copy_bytes(datatype_start(to.type, to.start), datatype_start(from.type, from.start),
                   (size_t)size);
    else
        datatype_copy(from.type, from.start, to.type, to.start, 0, size);
}

static ALWAYS_INLINE bool is_plain(struct typed_buffer buffer)
{
    return !buffer.type || buffer.type->contiguous;
}

/* Says whether the member's words may be updated until words_leave, which must follow either way.
 */
static ALWAYS_INLINE bool words_enter(const struct window *window, int member)
{
    atomic_exchange(&window->control[window->rank].updating, member + 1);
    return !atomic_load(&window->control[member].guarded);
}

static ALWAYS_INLINE void words_leave(const struct window *window)
{
    atomic_store_explicit(&window->control[window->rank].updating, 0, memory_order_release);
}

/* Does nothing, and says so, unless the access is to one word and its target is not guarded. */
static ALWAYS_INLINE bool try_cpu_atomic(struct window *window, const struct access *access)
{
    const struct datatype *type = access->type;
    char *word = member_address(access->member, access->offset);
    size_t size = (size_t)access->size;
    if (UNLIKELY(type->basic != type || access->size != type->size || !type->contiguous ||
                 size > sizeof(uint64_t) || (((uintptr_t)word | size) & (size - 1)) != 0 ||
                 !is_plain(access->source) || !is_plain(access->result)))
        return false;
    uint64_t operand = 0, comparand = 0;
    if (access->source.type)
        copy_bytes(&operand, datatype_start(access->source.type, access->source.start), size);
    if (access->comparand)
        copy_bytes(&comparand, access->comparand, size);

    bool allowed = words_enter(window, access->member->rank);
    if (LIKELY(allowed)) {
        uint64_t before = access->comparand ? word_swap_if(word, access->size, comparand, operand)
                                            : word_update(word, type, access->op, operand);
        if (access->result.type)
            copy_bytes(datatype_start(access->result.type, access->result.start), &before, size);
    }
    words_leave(window);
    return allowed;
}

/* A shortcut for counters, which is what most fetches serve: adds to a 64-bit integer in a mapped
 * window. Does nothing, and says so, if anything is wrong or out of the ordinary. */
static ALWAYS_INLINE bool try_counting(const struct window *window, int rank, int64_t displacement,
                                       const void *operand, void *result)
{
    if (UNLIKELY(!window->control || (unsigned)rank >= (unsigned)window->size))
        return false;
    const struct member *member = &window->members[rank];
    int64_t offset;
    uint64_t value;
    if (UNLIKELY(member->epoch < EPOCH_STARTED ||
                 __builtin_mul_overflow(displacement, member->unit, &offset) || offset < 0 ||
                 offset > member->size - (int64_t)sizeof value))
        return false;
    char *word = member_address(member, offset);
    if (UNLIKELY((uintptr_t)word % sizeof value != 0))
        return false;
    memcpy(&value, operand, sizeof value);
    bool allowed = words_enter(window, rank);
    if (LIKELY(allowed)) {
        value = atomic_fetch_add((_Atomic uint64_t *)word, value);
        memcpy(result, &value, sizeof value);
    }
    words_leave(window);
    return allowed;
}

static ALWAYS_INLINE void direct_access(struct window *window, const struct access *access)
{
    struct typed_buffer target = {member_address(access->member, access->offset), access->type};
    if (!access->atomic && access->result.type) {
        direct_copy(target, access->result, access->size);
    } else if (!access->atomic) {
        direct_copy(access->source, target, access->size);
        window->stores_unfenced = true;
    } else if (!window->control || !try_cpu_atomic(window, access)) {
        struct access copy = *access; /* so that the original can stay in registers */
        direct_update(window, &copy);
    }
}
