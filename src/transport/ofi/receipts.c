/* A provider may lose an injected packet without a word, may let a later packet overtake it, and
 * tries to connect for ever. So each side counts frames, and the receiver confirms the count. */
#include "ofi.h"

#include <stdio.h>
#include <time.h>

enum {
    REPEAT_MILLISECONDS = 1000, /* a mark or its receipt may be lost as well */
    MARK_TRIES = 3,             /* a provider connects again after a failure */
    LONGEST_STEP = 1000,        /* more than this between reviews is our own absence */
    REMEMBERED_JOBS = 64,
    FEW_FRAMES = 32, /* fill no connection's queue */
    QUESTIONS_PER_TIMEOUT = 10,
    DEFAULT_PATIENCE = 60000, /* before a wait is reported, if there is no timeout */
};

/* The latest other jobs of which a process was given up. Its other processes have likely died. */
static struct {
    uint64_t ids[REMEMBERED_JOBS];
    unsigned count;
} lost_jobs;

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
    link->awaited_age = 0;
    link->owes_receipt = ofi.unsettled = true;
    answer_mark(link);
}

void receipts_take_receipt(struct link *link, struct tally tally)
{
    if (tally.round != last_round(link).round)
        return;
    link->unconfirmed = false;
    link->rail->unconfirmed -= link->marked - link->confirmed;
    link->confirmed = link->marked;
}

/* Says whether the peer has confirmed all frames, or wants none. */
static bool flush_link(struct link *link, int64_t now)
{
    if (link->ended)
        return true;
    if (link->dirty && !link->unconfirmed) {
        link->round++;
        link->marked = link->sent[0] + link->sent[1];
        link->dirty = false;
        link->unconfirmed = true;
        link->marked_at = now - REPEAT_MILLISECONDS;
    }
    /* Marks for a stopped peer would pile up in the provider's queue, which all links share. */
    bool is_blocked = link->controls > 0 && link->silence.length >= REPEAT_MILLISECONDS;
    if (link->unconfirmed && !is_blocked && now - link->marked_at >= REPEAT_MILLISECONDS &&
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
            flushed &= flush_link(link, now) || link->confirmed >= link->needed;
    return flushed;
}

static bool is_foreign(const struct link *link)
{
    return link->name.job != ofi.host->name.job;
}

static bool is_of_lost_job(const struct link *link)
{
    for (unsigned i = 0; i < lost_jobs.count && i < REMEMBERED_JOBS; i++)
        if (lost_jobs.ids[i] == link->name.job)
            return true;
    return false;
}

static void give_up(struct link *link, const char *reason)
{
    if (is_foreign(link) && !is_of_lost_job(link))
        lost_jobs.ids[lost_jobs.count++ % REMEMBERED_JOBS] = link->name.job;
    /* The sends have completed, so no call may be left to return the error. */
    if (!link->ended && link->needed > link->confirmed)
        ofi.host->warn("rank %d%s may lack messages: %s", (int)link->name.rank,
                       is_foreign(link) ? " of another job" : "", reason);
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

static int64_t patience(void)
{
    return ofi.timeout ? ofi.timeout : DEFAULT_PATIENCE;
}

static int64_t question_period(void)
{
    int64_t period = patience() / QUESTIONS_PER_TIMEOUT;
    return period > REPEAT_MILLISECONDS ? period : REPEAT_MILLISECONDS;
}

/* On the fabric, a peer that is stopped is as silent as one that is out of reach or has exited. */
static void ask_after_peer(struct link *link)
{
    struct silence *silence = &link->silence;
    int64_t period = question_period();
    bool is_due = silence->length - silence->asked_at >= period;
    struct weft_presence presence = ofi.host->presence(link->endpoint.peer, is_due);
    /* At once, or frames that wait for it would be taken for a deadlock. */
    if (presence.has_exited)
        link_end_all(link);
    if (!is_due)
        return;
    if (silence->asked_at > 0 && presence.answers != silence->answers)
        silence->ignored_for += period;
    silence->answers = presence.answers;
    silence->asked_at = silence->length;
}

/* For one peer at a time, and ever more seldom, as a stopped job would otherwise fill the log. */
static void report_silence(struct link *link, int64_t now)
{
    static int64_t quiet_until;
    struct silence *silence = &link->silence;
    if (silence->length <= patience() + 2 * silence->warned_at || now < quiet_until)
        return;
    silence->warned_at = silence->length;
    quiet_until = now + silence->length;
    ofi.host->warn(
        "still waiting for rank %d%s, which has not answered by %s for %d s; unless it is "
        "stopped or busy, name the working cards in WEFT_OFI_CARDS, or set "
        "WEFT_TRANSPORTS=self,shm,tcp",
        (int)link->name.rank, is_foreign(link) ? " of another job" : "", link->rail->description,
        (int)(silence->length / 1000));
}

/* A stopped peer keeps its connection. So a provider that goes on refusing, though its queues have
 * room, has lost the connection and cannot make another. */
static bool has_lost_connection(const struct link *link)
{
    const struct rail *rail = link->rail;
    return rail->connects && link->was_connected && link->silence.refused_for > ofi.timeout &&
           link->sent[0] + link->sent[1] - link->confirmed <= FEW_FRAMES &&
           rail->unconfirmed + (uint64_t)ofi.unfinished_sends < rail->info->tx_attr->size / 2;
}

static void review_silence(struct link *link, int64_t now, int64_t step)
{
    link->silence.length += step;
    link->silence.refused_for += link->stalled ? step : 0;
    ask_after_peer(link);
    if (link->ended)
        return;
    /* After a failure, a provider that cannot connect again only refuses. */
    bool is_suspect = link->failed_marks > 0 || is_of_lost_job(link);
    int64_t failing_for = is_suspect ? link->silence.length : link->silence.ignored_for;
    if (ofi.timeout && failing_for > ofi.timeout)
        time_out(link, "it has not answered",
                 "unless it has ended, name the working cards in WEFT_OFI_CARDS, or set "
                 "WEFT_TRANSPORTS=self,shm,tcp");
    else if (ofi.timeout && has_lost_connection(link))
        time_out(link, "the connection to it has been down",
                 "unless it has ended, check the fabric");
    else
        report_silence(link, now);
}

/* A peer may be stopped between a mark and a frame that this has overtaken. So time counts only
 * while it repeats the mark, or once it has gone. */
static void review_missing_frames(struct link *link, int64_t step)
{
    link->awaited_age += step;
    if (link->ended || link->awaited_age <= 2 * REPEAT_MILLISECONDS)
        link->missing_for += step;
    if (ofi.timeout && link->missing_for > ofi.timeout)
        time_out(link, "packets that it sent have not come", "check the fabric's links");
}

/* Says whether the link is still waiting for something. */
static bool review_link(struct link *link, int64_t now, int64_t step)
{
    answer_mark(link);
    if (lacks_frames(link))
        review_missing_frames(link, step);
    else
        link->missing_for = 0;
    bool waiting = !flush_link(link, now) || link->sends > 0 || lacks_frames(link);
    if (waiting && !link->ended)
        review_silence(link, now, step);
    else
        link->silence = (struct silence){0};
    return (waiting && !link->ended) || lacks_frames(link);
}

/* No launcher tells of another job's death, and a provider notices it only when it sends. */
static void probe_other_jobs(void)
{
    static int64_t last;
    int64_t now = milliseconds();
    if (now - last < question_period())
        return;
    last = now;
    for (size_t bucket = 0; bucket < ofi.bucket_count; bucket++)
        for (struct link *link = ofi.buckets[bucket]; link; link = link->next)
            if (is_foreign(link) && link->was_connected && !link->ended && !link->unconfirmed)
                receipts_want(link);
}

void receipts_review(void)
{
    static int64_t last;
    if (ofi.knows_other_jobs)
        probe_other_jobs();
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
