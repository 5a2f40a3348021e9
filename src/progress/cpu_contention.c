#include "progress/cpu_contention.h"

#include "base/clock.h"
#include "base/compiler.h"
#include "bootstrap/bootstrap.h"

enum {
    SAMPLE = 20 * MILLISECOND, /* of spinning */
    TELLING_SHARE = 4,         /* the inverse of the part of that which rivals must have taken */
    /* A sleeper cannot tell whether they have left, so the finding lapses: soon, in case they only
     * passed by, and later each time that it is confirmed. */
    SHORTEST_BELIEF = 100 * MILLISECOND,
    LONGEST_BELIEF = 2 * SECOND,
};

bool has_rivals;
static int64_t spun, lost, belief, believed_until;

static int64_t cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

struct spell rivalry_begin_spell(void)
{
    if (this_job.host_count < 2)
        return (struct spell){0};
    int64_t now = clock_now();
    has_rivals = now < believed_until;
    return has_rivals ? (struct spell){0} : (struct spell){now, cpu_time()};
}

void rivalry_end_spell(struct spell spell)
{
    if (spell.wall == 0)
        return;
    int64_t now = clock_now();
    spun += now - spell.wall;
    lost += now - spell.wall - (cpu_time() - spell.cpu);
    if (spun < SAMPLE)
        return;
    has_rivals = lost * TELLING_SHARE >= spun;
    belief = has_rivals ? MIN(MAX(2 * belief, SHORTEST_BELIEF), LONGEST_BELIEF) : 0;
    believed_until = now + belief;
    spun = lost = 0;
}
