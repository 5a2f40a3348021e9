#include "base/copy.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum { PREFETCH_DISTANCE = KIB };

static AVX2 ALWAYS_INLINE void copy_line(char *to, const char *from, bool past_caches)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from);
    __m256i high = _mm256_loadu_si256((const __m256i *)from + 1);
    if (past_caches) {
        _mm256_stream_si256((__m256i *)to, low);
        _mm256_stream_si256((__m256i *)to + 1, high);
    } else {
        _mm256_storeu_si256((__m256i *)to, low);
        _mm256_storeu_si256((__m256i *)to + 1, high);
    }
}

/* For a line or more. The CPU's own prefetcher stops at the end of each page, and this does not. */
static AVX2 ALWAYS_INLINE void copy_lines(char *to, const char *from, size_t size, bool past_caches)
{
    size_t at = -(uintptr_t)to % CACHE_LINE;
    if (at > 0)
        copy_line(to, from, false);
    for (; at + CACHE_LINE <= size; at += CACHE_LINE) {
        __builtin_prefetch((const char *)((uintptr_t)from + at + PREFETCH_DISTANCE));
        copy_line(to + at, from + at, past_caches);
    }
    if (at < size)
        copy_line(to + size - CACHE_LINE, from + size - CACHE_LINE, false);
}

static AVX2 void copy_through_caches(char *to, const char *from, size_t size)
{
    copy_lines(to, from, size, false);
}

static AVX2 void copy_past_caches(char *to, const char *from, size_t size)
{
    copy_lines(to, from, size, true);
    _mm_sfence(); /* such stores are not ordered by a release */
}

/* At these sizes memcpy uses `rep movsb`, which is slower than vectors on AMD's CPUs. On Intel's it
 * writes whole lines without fetching them first, which vectors cannot. */
void copy_piece(void *to, const void *from, size_t size)
{
    if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx2"))
        copy_through_caches(to, from, size);
    else
        memcpy(to, from, size);
}

void copy_adaptively(struct choice *choice, int percent, void *to, const void *from, size_t size)
{
    struct choice_use use = choice_begin(choice);
    if (use.special && __builtin_cpu_supports("avx2"))
        copy_past_caches(to, from, size);
    else
        copy_piece(to, from, size);
    if (use.began) {
        _mm_mfence(); /* so that the time includes the stores that are still under way */
        choice_end(choice, use, size, percent);
    }
}
#else
void copy_piece(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

void copy_adaptively(struct choice *choice, int percent, void *to, const void *from, size_t size)
{
    (void)choice, (void)percent;
    memcpy(to, from, size);
}
#endif
