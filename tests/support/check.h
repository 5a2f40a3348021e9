/* Checks and seeded random numbers for the tests in C. A failed check ends the process. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : CHECK_FAIL("%s is false", #condition))

/* For integers, pointers and handles. */
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)

#define CHECK_TEXT(actual, expected) check_text(actual, expected, true, __FILE__, __LINE__)
#define CHECK_CONTAINS(actual, part) check_text(actual, part, false, __FILE__, __LINE__)

/* Takes a format and its values. */
#define CHECK_FAIL(...) CHECK_FAIL_AT(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK_FAIL_AT(file, line, ...)                                                             \
    (fprintf(stderr, "%s:%d: ", file, line), fprintf(stderr, __VA_ARGS__), check_exit())

/* 1, unless the variable TEST_SEED gives another. */
static inline uint64_t test_seed(void)
{
    const char *text = getenv("TEST_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

static inline _Noreturn void check_exit(void)
{
    fprintf(stderr, " (TEST_SEED=%" PRIu64 ")\n", test_seed());
    fflush(stdout);
    _Exit(1);
}

static inline void check_equal(int64_t actual, int64_t expected, const char *expression,
                               const char *file, int line)
{
    if (actual != expected)
        CHECK_FAIL_AT(file, line, "%s is %" PRId64 ", not %" PRId64, expression, actual, expected);
}

static inline void check_text(const char *actual, const char *expected, bool whole,
                              const char *file, int line)
{
    if (whole ? strcmp(actual, expected) != 0 : !strstr(actual, expected))
        CHECK_FAIL_AT(file, line, "\"%s\" %s \"%s\"", actual, whole ? "is not" : "lacks", expected);
}

/* Zeroed memory. */
static inline void *check_allocate(size_t size)
{
    void *memory = calloc(size ? size : 1, 1);
    CHECK(memory);
    return memory;
}

/* Each thread of each rank draws the same sequence, until it calls random_seed(). */
static _Thread_local uint64_t random_state;

static inline uint64_t random_next(void)
{
    /* SplitMix64. */
    if (random_state == 0)
        random_state = test_seed();
    uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* Starts the sequence that belongs to `stream` (a rank or a round, say) and to TEST_SEED. */
static inline void random_seed(uint64_t stream)
{
    random_state = (test_seed() << 32) + stream;
}

/* From 0 to `limit` - 1. */
static inline int64_t random_below(int64_t limit)
{
    return (int64_t)(random_next() % (uint64_t)limit);
}

/* Both ends are included. */
static inline int64_t random_between(int64_t lowest, int64_t highest)
{
    return lowest + random_below(highest - lowest + 1);
}

/* Ends a test that this machine cannot run. Every rank must call it, before MPI_Init or after
 * MPI_Finalize. */
static inline _Noreturn void test_skip(const char *reason)
{
    puts(reason);
    fflush(stdout);
    _Exit(77);
}
