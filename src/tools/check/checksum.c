#include "tools/check/checksum.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LANES = 4, WORD = sizeof(uint64_t), PIECE_SIZE = 4 * KIB };

/* malloc gives nothing shorter a mapping of its own. */
enum { SHORTEST_MAPPING = 64 * KIB };

/* One-to-one in each argument, so that a single change is never lost. */
static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9e3779b97f4a7c15u;
    return sum << 29 | sum >> 35;
}

static uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, WORD);
    return word;
}

static uint64_t add_bytes(uint64_t sum, const char *bytes, int64_t size)
{
    if (size >= LANES * WORD) {
        uint64_t lanes[LANES] = {0}; /* so that the multiplications overlap */
        for (; size >= LANES * WORD; size -= LANES * WORD, bytes += LANES * WORD)
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = mix(lanes[lane], word_at(bytes + lane * WORD));
        for (int lane = 0; lane < LANES; lane++)
            sum = mix(sum, lanes[lane]);
    }
    for (; size >= WORD; size -= WORD, bytes += WORD)
        sum = mix(sum, word_at(bytes));
    if (LIKELY(size == 0))
        return sum;
    uint64_t rest = 0;
    while (size > 0)
        rest = rest << 8 | (uint8_t)bytes[--size];
    return mix(sum, rest);
}

static NOINLINE uint64_t checksum_in_pieces(const struct span *span)
{
    uint64_t sum = 0;
    for (int64_t offset = 0; offset < span_bytes(*span); offset += PIECE_SIZE) {
        char piece[PIECE_SIZE];
        int64_t size = MIN(PIECE_SIZE, span_bytes(*span) - offset);
        datatype_pack(span->type, (void *)span->address, offset, piece, size);
        sum = add_bytes(sum, piece, size);
    }
    return sum;
}

uint64_t checksum_of(const struct span *span)
{
    if (!span->type->contiguous)
        return checksum_in_pieces(span);
    return add_bytes(0, datatype_start(span->type, (void *)span->address), span_bytes(*span));
}

bool range_is_mapped(uintptr_t start, size_t size)
{
    uintptr_t slack = start % (uintptr_t)sysconf(_SC_PAGESIZE);
    /* MS_ASYNC does nothing but check the range. */
    return msync((void *)(start - slack), size + slack, MS_ASYNC) == 0 || errno != ENOMEM;
}

bool span_is_mapped(const struct span *span)
{
    return LIKELY(span_bytes(*span) < SHORTEST_MAPPING) || !span->type->contiguous ||
           range_is_mapped(span_as_bytes(*span).address, (size_t)span_bytes(*span));
}
