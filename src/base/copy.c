#include "base/copy.h"

#if defined(__x86_64__)
#include <emmintrin.h>

/* Whoever reads the data next pays for its not being cached, so it must be clearly quicker. */
enum { BYPASS_PERCENT = 55 };

static void copy_past_caches(char *to, const char *from, size_t size)
{
    size_t head = MIN(-(uintptr_t)to % CACHE_LINE, size), at = head;
    memcpy(to, from, head);
    for (; at + CACHE_LINE <= size; at += CACHE_LINE) {
#pragma GCC unroll 4
        for (size_t part = at; part < at + CACHE_LINE; part += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + part),
                             _mm_loadu_si128((const __m128i *)(from + part)));
    }
    memcpy(to + at, from + at, size - at);
    _mm_sfence(); /* such stores are not ordered by a release */
}

void copy_adaptively(struct choice *choice, void *to, const void *from, size_t size)
{
    struct choice_use use = choice_begin(choice);
    if (use.special)
        copy_past_caches(to, from, size);
    else
        memcpy(to, from, size);
    if (use.began) {
        _mm_mfence(); /* so that the time includes the stores that are still under way */
        choice_end(choice, use, size, BYPASS_PERCENT);
    }
}
#else
void copy_adaptively(struct choice *choice, void *to, const void *from, size_t size)
{
    (void)choice;
    memcpy(to, from, size);
}
#endif
