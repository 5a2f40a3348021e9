/* Finding a link that has broken without a word, for TCP and for fabrics.
 *
 * A link that waits for an answer is reviewed several times in a stall time. Its silence counts
 * against it only while the peer could have answered, so one that computes or is stopped breaks no
 * link. An idle link looks well even if it is dead, so once one is suspected, the others are
 * probed: all that are dead are then found in the time that it takes to find one.
 *
 * What counts as an answer depends on the network. Times are nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { REVIEWS_PER_STALL = 10, SUSPICION_SHARE = 5 };

/* What a review knows of the time since the one before. */
enum stall_evidence {
    STALL_NO_WAIT,    /* the link has answered, or has been asked nothing */
    STALL_PEER_QUIET, /* it has waited, but nothing shows that the peer could answer */
    STALL_PEER_ALIVE, /* it has waited, and the peer's kernel or another link would have answered */
};

enum stall_verdict { STALL_NONE, STALL_SUSPECTED, STALL_CERTAIN };

/* One wait. All zeros is none. */
struct stall_watch {
    int64_t silent_for;
    int64_t ignored_for; /* the part of that with STALL_PEER_ALIVE */
};

static inline void stall_note(struct stall_watch *watch, enum stall_evidence evidence, int64_t step)
{
    watch->silent_for = evidence == STALL_NO_WAIT ? 0 : watch->silent_for + step;
    if (evidence != STALL_PEER_QUIET)
        watch->ignored_for = evidence == STALL_NO_WAIT ? 0 : watch->ignored_for + step;
}

static inline enum stall_verdict stall_verdict(const struct stall_watch *watch, int64_t stall_time)
{
    if (watch->ignored_for >= stall_time)
        return STALL_CERTAIN;
    return watch->silent_for >= stall_time / SUSPICION_SHARE ? STALL_SUSPECTED : STALL_NONE;
}
