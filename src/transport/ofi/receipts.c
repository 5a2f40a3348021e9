/* A provider may lose an injected packet without a word, may let a later packet overtake it, and
 * tries to connect for ever. So each side counts frames, and the receiver confirms the count. */
#include "ofi.h"

#include <stdio.h>
#include <time.h>

enum {
    REPEAT_MILLISECONDS = 1000, /* a mark or its receipt may be lost as well */
    MARK_TRIES = 3,             /* a provider connects again after a failure */
    LONGEST_STEP = 1000,        /* more than this between reviews is our own absence */
};

static int64_t milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static struct tally last_round(const struct link *link)
{
    return (struct tally){link->round - 1, link->sent[(link->round - 1) % 2]};
}

static bool lacks_frames(const struct link *link)
{
    return link->received[link->awaited.round % 2] < link->awaited.frames;
}

static void answer_mark(struct link *link)
{
    if (link->owes_receipt && !lacks_frames(link))
        link->owes_receipt = !frames_send_tally(link, PACKET_RECEIPT, link->awaited);
}

void receipts_take_mark(struct link *link, struct tally tally)
{
    if (tally.round < link->awaited.round)
        return;
    if (tally.round > link->awaited.round)
        link->missing_for = 0;
    link->awaited = tally;
    link->owes_receipt = ofi.unsettled = true;
    answer_mark(link);
}

void receipts_take_receipt(struct link *link, struct tally tally)
{
    if (tally.round == last_round(link).round)
        link->unconfirmed = false;
}

/* Says whether the peer has confirmed all frames, or wants none. */
static bool flush_link(struct link *link, int64_t now)
{
    if (link->ended)
        return true;
    if (link->dirty && !link->unconfirmed) {
        link->round++;
        link->dirty = false;
        link->unconfirmed = true;
        link->marked_at = now - REPEAT_MILLISECONDS;
    }
    if (link->unconfirmed && now - link->marked_at >= REPEAT_MILLISECONDS &&
        frames_send_tally(link, PACKET_MARK, last_round(link)))
        link->marked_at = now;
    return !link->unconfirmed;
}

bool receipts_flush(void)
{
    bool flushed = true;
    int64_t now = milliseconds();
    for (size_t bucket = 0; bucket < ofi.bucket_count; bucket++)
        for (struct link *link = ofi.buckets[bucket]; link; link = link->next)
            flushed &= flush_link(link, now);
    return flushed;
}

static void give_up(struct link *link, const char *reason)
{
    /* The sends have completed, so no call may be left to return the error. */
    if (!link->ended && link->unconfirmed && link->sent[0] + link->sent[1] > 0)
        ofi.host->warn("rank %d may lack messages: %s", (int)link->name.rank, reason);
    link->ended = true;
    link->awaited.frames = 0;
    ofi.host->peer_failed(link->endpoint.peer, reason);
}

static void time_out(struct link *link, const char *what, const char *advice)
{
    char reason[WEFT_REASON_SIZE];
    snprintf(reason, sizeof reason, "%s by %s for %d s (WEFT_OFI_TIMEOUT); %s", what,
             link->rail->description, (int)(ofi.timeout / 1000), advice);
    give_up(link, reason);
}

void receipts_note_failed_mark(struct link *link, int error)
{
    link->marked_at -= REPEAT_MILLISECONDS;
    if (++link->failed_marks < MARK_TRIES)
        return;
    char reason[WEFT_REASON_SIZE];
    snprintf(reason, sizeof reason,
             "sending by %s failed: %s; unless it has ended, check the fabric",
             link->rail->description, libfabric.strerror(error));
    give_up(link, reason);
}

/* Without a progress thread, a peer that computes is as silent as one that is out of reach. */
static void warn_of_silence(const struct link *link)
{
    static bool warned;
    if (!warned)
        ofi.host->warn("rank %d has not answered by %s for %d s, and has no progress thread; "
                       "unless it is computing, name the working cards in WEFT_OFI_CARDS",
                       (int)link->name.rank, link->rail->description, (int)(ofi.timeout / 1000));
    warned = true;
}

/* Says whether the link is still waiting for something. */
static bool review_link(struct link *link, int64_t now, int64_t step)
{
    answer_mark(link);
    bool waiting = !flush_link(link, now) || (!link->ended && link->sends > 0);
    link->silent_for = waiting ? link->silent_for + step : 0;
    link->missing_for = lacks_frames(link) ? link->missing_for + step : 0;
    if (ofi.timeout && link->missing_for > ofi.timeout)
        time_out(link, "packets that it sent have not come", "check the fabric's links");
    else if (ofi.timeout && link->silent_for > ofi.timeout && link->always_answers)
        time_out(link, "it has not answered",
                 "unless it has ended, name the working cards in WEFT_OFI_CARDS, or set "
                 "WEFT_TRANSPORTS=self,shm,tcp");
    else if (ofi.timeout && link->silent_for > ofi.timeout)
        warn_of_silence(link);
    return waiting || lacks_frames(link);
}

void receipts_review(void)
{
    static int64_t last;
    if (!ofi.unsettled)
        return;
    int64_t now = milliseconds(), step = now - last;
    if (step < REVIEW_MILLISECONDS)
        return;
    last = now;
    ofi.unsettled = false;
    for (size_t bucket = 0; bucket < ofi.bucket_count; bucket++)
        for (struct link *link = ofi.buckets[bucket]; link; link = link->next)
            if (review_link(link, now, step < LONGEST_STEP ? step : REVIEW_MILLISECONDS))
                ofi.unsettled = true;
}
