#include "coll/handoff.h"

#include "base/clock.h"

#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

enum {
    SHORTEST_TIMED = 8 * KIB,
    COPIES_PER_TRIAL = 17, /* of the slower kind; odd, so that trials fall on all slots of a ring */
    WORTH_BYPASSING = 2,   /* readers then have to go to memory, so a small gain is none */
};

static void copy_past_caches(char *to, const char *from, int64_t size)
{
    int64_t done = 0;
#if defined(__x86_64__)
    for (; done + (int64_t)sizeof(__m128i) <= size; done += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + done), _mm_loadu_si128((const __m128i *)(from + done)));
    _mm_sfence(); /* a release store does not order these */
#endif
    memcpy(to + done, from + done, size - done);
}

void handoff_copy(struct handoff *handoff, char *to, const char *from, int64_t size)
{
    if (size < SHORTEST_TIMED) {
        memcpy(to, from, size);
        return;
    }
    bool bypasses = handoff->costs[false] > WORTH_BYPASSING * handoff->costs[true];
    if (++handoff->copies % COPIES_PER_TRIAL == 0)
        bypasses = !bypasses;
    int64_t start = clock_now();
    if (bypasses)
        copy_past_caches(to, from, size);
    else
        memcpy(to, from, size);

    /* A copy that was interrupted must not count for much. */
    int64_t sample = (clock_now() - start) * MIB / size, *cost = &handoff->costs[bypasses];
    *cost = *cost > 0 ? (*cost + MIN(sample, 2 * *cost)) / 2 : sample;
}
