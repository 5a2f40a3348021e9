#include "base/copy.h"

#include <stdatomic.h>

enum { SHORTEST_STEP = 4 * KIB };

#if defined(__x86_64__)
#include <cpuid.h>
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

static void copy_string(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

/* `rep movsb` writes whole lines without fetching them first, which vectors cannot. On AMD's CPUs
 * before Zen 5 it is slower all the same, and so glibc's memcpy may avoid it on all of them. */
enum cpu_kind { UNKNOWN_CPU, OTHER_CPU, EARLY_ZEN, ZEN_5 };

static COLD enum cpu_kind identify_cpu(void)
{
    enum { FAMILY_OF_ZEN_5 = 0x1a };
    unsigned version, unused[3];
    if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx2"))
        return OTHER_CPU;
    __cpuid(1, version, unused[0], unused[1], unused[2]);
    return (version >> 8 & 0xf) + (version >> 20 & 0xff) < FAMILY_OF_ZEN_5 ? EARLY_ZEN : ZEN_5;
}

static enum cpu_kind cpu_kind(void)
{
    static _Atomic enum cpu_kind known;
    if (UNLIKELY(known == UNKNOWN_CPU))
        known = identify_cpu();
    return known;
}

/* Up to this size a loop is quicker than `rep movsb` on any of them. */
enum { LONGEST_LOOP_COPY = 8 * KIB };

static bool copies_as_string(size_t size)
{
    return cpu_kind() == ZEN_5 && size > LONGEST_LOOP_COPY;
}

void copy_piece(void *to, const void *from, size_t size)
{
    enum cpu_kind cpu = cpu_kind();
    if (copies_as_string(size))
        copy_string(to, from, size);
    else if (cpu != OTHER_CPU)
        copy_cached(to, from, size);
    else if (size <= LONGEST_LOOP_COPY && __builtin_cpu_supports("avx2"))
        copy_in_order(to, from, size);
    else
        memcpy(to, from, size);
}

size_t copy_step(size_t size)
{
    if (cpu_kind() == OTHER_CPU)
        return round_up(MAX(size / 4, 1), SHORTEST_STEP);
    return cpu_kind() == ZEN_5 ? 4 * SHORTEST_STEP : SHORTEST_STEP;
}

/* The most that non-temporal stores may take, in percent of the time of ordinary ones. Whoever
 * reads the data next pays for cache misses: certainly if it is only staged, and perhaps if it is
 * the program's. If it would leave the caches anyway, it is ordinary stores whose cost comes later,
 * in write-backs and in what they evict. That has been measured only on AMD's CPUs. */
static int percent_for(enum copy_destination destination)
{
    if (destination == STAGING_BUFFER)
        return 55;
    return destination == HUGE_PROGRAM_BUFFER && cpu_kind() != OTHER_CPU ? 180 : 65;
}

void copy_adaptively(struct autotuner *tuner, enum copy_destination destination, void *to,
                     const void *from, size_t size)
{
    /* That copy fetches no line either, and leaves the data cached for its reader. */
    if (destination == STAGING_BUFFER && copies_as_string(size)) {
        copy_string(to, from, size);
        return;
    }
    struct autotuner_trial trial = autotuner_begin(tuner);
    if (trial.special && __builtin_cpu_supports("avx2"))
        copy_non_temporal(to, from, size);
    else
        copy_piece(to, from, size);
    if (trial.start_time) {
        _mm_mfence(); /* so that the time includes the stores that are still under way */
        autotuner_end(tuner, trial, size, percent_for(destination));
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

void copy_adaptively(struct autotuner *tuner, enum copy_destination destination, void *to,
                     const void *from, size_t size)
{
    (void)tuner, (void)destination;
    memcpy(to, from, size);
}
#endif
