#include "base/copy.h"

enum { SHORTEST_STEP = 4 * KIB };

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

static AVX2 ALWAYS_INLINE void copy_line(char *to, const char *from, bool non_temporal)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)from);
    __m256i high = _mm256_loadu_si256((const __m256i *)from + 1);
    if (non_temporal) {
        _mm256_stream_si256((__m256i *)to, low);
        _mm256_stream_si256((__m256i *)to + 1, high);
    } else {
        _mm256_storeu_si256((__m256i *)to, low);
        _mm256_storeu_si256((__m256i *)to + 1, high);
    }
}

/* For a line or more. Both halves go at once: the CPU's prefetcher then follows two streams, and so
 * has more lines on their way than prefetch instructions could. */
static AVX2 ALWAYS_INLINE void copy_lines(char *to, const char *from, size_t size,
                                          bool non_temporal)
{
    size_t at = -(uintptr_t)to % CACHE_LINE;
    if (at > 0)
        copy_line(to, from, false);
    size_t half = (size - at) / 2 & -(size_t)CACHE_LINE;
    for (size_t end = at + half; at < end; at += CACHE_LINE) {
        copy_line(to + at, from + at, non_temporal);
        copy_line(to + at + half, from + at + half, non_temporal);
    }
    at += half;
    if (at + CACHE_LINE < size)
        copy_line(to + at, from + at, false);
    if (at < size)
        copy_line(to + size - CACHE_LINE, from + size - CACHE_LINE, false);
}

static AVX2 void copy_cached(char *to, const char *from, size_t size)
{
    copy_lines(to, from, size, false);
}

static AVX2 void copy_non_temporal(char *to, const char *from, size_t size)
{
    copy_lines(to, from, size, true);
    _mm_sfence(); /* such stores are not ordered by a release */
}

static AVX2 void copy_in_order(char *to, const char *from, size_t size)
{
    for (size_t at = 0; at + CACHE_LINE < size; at += CACHE_LINE)
        copy_line(to + at, from + at, false);
    copy_line(to + size - CACHE_LINE, from + size - CACHE_LINE, false);
}

/* For long pieces memcpy uses `rep movsb`, which is slower than vectors on AMD's CPUs. On Intel's
 * it writes whole lines without fetching them first, which vectors cannot. */
static bool prefers_vectors(void)
{
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
}

/* Up to this size a plain loop is quicker than memcpy on Intel's CPUs too. */
enum { LONGEST_LOOP_COPY = 8 * KIB };

void copy_piece(void *to, const void *from, size_t size)
{
    if (prefers_vectors())
        copy_cached(to, from, size);
    else if (size <= LONGEST_LOOP_COPY && __builtin_cpu_supports("avx2"))
        copy_in_order(to, from, size);
    else
        memcpy(to, from, size);
}

size_t copy_step(size_t size)
{
    return prefers_vectors() ? SHORTEST_STEP : round_up(MAX(size / 4, 1), SHORTEST_STEP);
}

void copy_adaptively(struct autotuner *tuner, int percent, void *to, const void *from, size_t size)
{
    struct autotuner_trial trial = autotuner_begin(tuner);
    if (trial.special && __builtin_cpu_supports("avx2"))
        copy_non_temporal(to, from, size);
    else
        copy_piece(to, from, size);
    if (trial.start_time) {
        _mm_mfence(); /* so that the time includes the stores that are still under way */
        autotuner_end(tuner, trial, size, percent);
    }
}
#else
void copy_piece(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

size_t copy_step(size_t size)
{
    (void)size;
    return SHORTEST_STEP;
}

void copy_adaptively(struct autotuner *tuner, int percent, void *to, const void *from, size_t size)
{
    (void)tuner, (void)percent;
    memcpy(to, from, size);
}
#endif
