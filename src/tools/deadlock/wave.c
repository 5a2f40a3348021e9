#include "tools/deadlock/wave.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/out_of_band.h"
#include "tools/deadlock/partial_deadlock.h"
#include "tools/deadlock/report.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { FAN_OUT = 16, NOBODY = -1, EVERYBODY = -2 };

/* In units of the parameter `deadlock_delay`. It is usual to wait long for another job, and a
 * network may be slow. */
enum { SUSPICION_DELAYS = 5, LONG_DELAYS = 60, MOST_DELAYS_BETWEEN_WAVES = 10 };

/* However short that parameter is, a frame does not count as lost sooner. */
static const int64_t SHORTEST_TRANSIT = 3LL * SECOND;

struct wave_query {
    uint32_t number;
    uint32_t exit_count; /* which decides the tree */
    uint64_t exit_digest;
    uint8_t wants_records, is_certain;
    uint16_t unused;
    int32_t releaser; /* the rank that is to release its held sends, or NOBODY or EVERYBODY */
};

/* Of a rank and all below it. */
struct wave_reply {
    int64_t shortest_idle_time;
    struct frame_balance balance;
    uint32_t uncertainties;
    uint32_t barrier_entered, barrier_awaited; /* the launcher's: by all, and first by any */
    uint8_t moved;                             /* one of them was active since the wave before */
    uint8_t computing, holds_sends;
    struct wait_record records[]; /* by rank, if they were asked for */
};

/* It replies for the ranks from its own up to `end`, some of which may have exited. */
struct wave_child {
    int rank, end;
    struct wave_reply *reply;
    size_t arrived;
};

static int parent = NOBODY, subtree_size, child_count;
static struct wave_child children[FAN_OUT];
static uint32_t tree_exit_count; /* for which those were worked out */
static enum { NO_WAVE, ASKED, COLLECTING } stage;
static struct wave_query query = {.releaser = NOBODY};
static struct wave_query incoming; /* the newest, which may be for a tree that is not yet known */
static bool has_incoming;

/* With sessions a child may not have started yet, so the query is repeated, ever more rarely. */
static int64_t asked_at, next_repeat;

/* What this rank replied in the wave before. */
static uint64_t replied_period;
static uint32_t replied_uncertainties, replied_number;

/* Used only by the root. */
static int64_t next_wave, time_to_give_up;
static int waves_given_up;
static bool has_reported_suspicion, has_reported_certainty;

static size_t reply_size(int ranks)
{
    return sizeof(struct wave_reply) +
           (query.wants_records ? ranks * sizeof(struct wait_record) : 0);
}

static size_t reply_size_of(const struct wave_child *child)
{
    return reply_size(child->end - child->rank);
}

/* Distinguishes the messages of this wave from those of earlier ones, which may have had another
 * root. */
static uint32_t message_number(void)
{
    enum { WAVE_BITS = 12 };
    return (query.exit_count << WAVE_BITS) + query.number % (1 << WAVE_BITS);
}

static void handle_query(int from, struct oob_fragment fragment)
{
    struct wave_query asked;
    if (from > this_job.rank || fragment.size != sizeof asked)
        return;
    memcpy(&asked, fragment.bytes, sizeof asked);
    if (asked.exit_count > incoming.exit_count || (asked.exit_count == incoming.exit_count &&
                                                   (int32_t)(asked.number - incoming.number) > 0)) {
        incoming = asked;
        has_incoming = oob_has_work = true;
    }
}

static void handle_fragment(int from, struct oob_fragment fragment)
{
    handle_query(from, fragment);
    for (struct wave_child *child = children; child < children + child_count; child++) {
        if (child->rank != from || !child->reply || fragment.number != message_number() ||
            fragment.total != reply_size_of(child))
            continue;
        memcpy((char *)child->reply + fragment.offset, fragment.bytes, fragment.size);
        child->arrived += fragment.size;
        oob_has_work |= child->arrived == fragment.total;
    }
}

static int first_remaining(int rank, int end)
{
    while (rank < end && rank_has_exited(rank))
        rank++;
    return rank;
}

/* The ranks that follow a parent are cut into equal runs, and the first that remains of each is a
 * child. */
static void split(int rank, int end)
{
    int run = (end - rank - 1 + FAN_OUT - 1) / FAN_OUT;
    child_count = 0;
    for (int first = rank + 1; first < end; first += run) {
        struct wave_child child = {.end = MIN(first + run, end)};
        child.rank = first_remaining(first, child.end);
        if (child.rank < child.end)
            children[child_count++] = child;
    }
}

static void find_place_in_tree(void)
{
    assert(!rank_has_exited(this_job.rank));
    int end = this_job.size, rank = first_remaining(0, end);
    parent = NOBODY;
    for (split(rank, end); rank != this_job.rank; split(rank, end)) {
        const struct wave_child *child = children;
        while (child->end <= this_job.rank)
            child++;
        parent = rank;
        rank = child->rank;
        end = child->end;
    }
    subtree_size = end - rank;
    tree_exit_count = exit_count;
}

void wave_start(void)
{
    find_place_in_tree();
    oob_set_handler(OOB_WAVE, handle_fragment);
}

static void forget_replies(void)
{
    for (struct wave_child *child = children; child < children + child_count; child++) {
        free(child->reply);
        child->reply = NULL;
        child->arrived = 0;
    }
}

/* The gap in the numbers keeps the next wave from counting as the second of two. */
static void abandon_wave(void)
{
    forget_replies();
    stage = NO_WAVE;
    query = (struct wave_query){.number = query.number + 1, .releaser = NOBODY};
    next_wave = 0;
}

static int64_t delays(int count)
{
    return count * parameters.deadlock_delay * MILLISECOND;
}

static int64_t longest_transit(void)
{
    return MAX(delays(LONG_DELAYS), SHORTEST_TRANSIT);
}

static void ask_silent_children(void)
{
    for (const struct wave_child *child = children; child < children + child_count; child++)
        if (child->arrived == 0)
            oob_send(child->rank, OOB_WAVE, message_number(), &query, sizeof query);
}

/* Without memory it is tried again in the next idle period. */
static void forward_query(int64_t now)
{
    for (struct wave_child *child = children; child < children + child_count; child++) {
        assert(!child->reply);
        if (!(child->reply = malloc(reply_size_of(child)))) {
            forget_replies();
            return;
        }
    }
    stage = COLLECTING;
    oob_has_work |= child_count == 0;
    asked_at = now;
    next_repeat = this_job.all_published ? INT64_MAX : now + SECOND;
    ask_silent_children();
    if ((query.releaser == this_job.rank || query.releaser == EVERYBODY) && held_sends.receiver &&
        held_sends.receiver() >= 0) {
        held_sends.release(query.is_certain);
        idle_period_restart(now);
    }
}

static bool all_have_replied(void)
{
    for (const struct wave_child *child = children; child < children + child_count; child++)
        if (child->arrived < reply_size_of(child))
            return false;
    return true;
}

static void add_child(struct wave_reply *sum, const struct wave_child *child)
{
    assert(child->reply);
    const struct wave_reply *part = child->reply;
    sum->shortest_idle_time = MIN(sum->shortest_idle_time, part->shortest_idle_time);
    frame_balance_add(&sum->balance, part->balance);
    sum->uncertainties |= part->uncertainties;
    sum->moved |= part->moved;
    sum->computing |= part->computing;
    sum->holds_sends |= part->holds_sends;
    sum->barrier_entered = MIN(sum->barrier_entered, part->barrier_entered);
    sum->barrier_awaited = MIN(sum->barrier_awaited, part->barrier_awaited);
    if (query.wants_records)
        memcpy(sum->records + child->rank - this_job.rank, part->records,
               reply_size_of(child) - sizeof *part);
}

static struct wave_reply *sum_up(const struct long_wait *test, int64_t now)
{
    struct wave_reply *reply =
        calloc(1, reply_size(parent == NOBODY ? this_job.size : subtree_size));
    if (!reply)
        return NULL;
    struct wait_record own;
    wait_record_fill(test, &own);
    reply->shortest_idle_time = now - idle_period.since;
    reply->balance = frame_balance_of_this_rank();
    reply->uncertainties = own.uncertainties;
    reply->moved = own.under_way || idle_period.serial != replied_period ||
                   own.uncertainties != replied_uncertainties || query.number != replied_number + 1;
    reply->computing = own.computing;
    reply->holds_sends = own.holds_sends;
    reply->barrier_entered = this_job.barriers;
    reply->barrier_awaited = own.finalizing && !(own.uncertainties & UNCERTAIN_LAUNCHER)
                                 ? this_job.barriers
                                 : UINT32_MAX;
    replied_period = own.under_way ? 0 : idle_period.serial;
    replied_uncertainties = own.uncertainties;
    replied_number = query.number;
    if (query.wants_records) {
        reply->records[0] = own;
        flush_program_output();
    }
    for (const struct wave_child *child = children; child < children + child_count; child++)
        add_child(reply, child);
    return reply;
}

/* A barrier that all have entered waits only for the launcher. */
static bool all_are_idle(const struct wave_reply *reply)
{
    return !reply->moved && reply->barrier_awaited > reply->barrier_entered &&
           !(reply->uncertainties && reply->computing);
}

static int64_t time_before_suspicion(uint32_t uncertainties)
{
    if (uncertainties & UNCERTAIN_IN_TRANSIT)
        return longest_transit();
    return delays(uncertainties & (UNCERTAIN_OTHER_JOB | UNCERTAIN_LAUNCHER) ? LONG_DELAYS
                                                                             : SUSPICION_DELAYS);
}

static bool is_worth_reporting(const struct wave_reply *reply)
{
    if (parameters.deadlock == DEADLOCK_OFF || has_reported_certainty)
        return false;
    return !reply->uncertainties ||
           (!has_reported_suspicion &&
            reply->shortest_idle_time >= time_before_suspicion(reply->uncertainties));
}

/* Puts the wait records of the whole job in `reply`, which has room for them. */
static void add_exited_ranks(struct wave_reply *reply)
{
    assert(this_job.rank + subtree_size == this_job.size);
    memmove(reply->records + this_job.rank, reply->records, subtree_size * sizeof *reply->records);
    for (int rank = 0; rank < this_job.size; rank++)
        if (rank_has_exited(rank))
            reply->records[rank] =
                (struct wait_record){.where = {.rank = rank, .state = RANK_ENDED}};
}

static void report(struct wave_reply *reply)
{
    bool ends_job = !reply->uncertainties && parameters.deadlock == DEADLOCK_ABORT;
    deadlock_report_print(&(struct deadlock_report){reply->records, this_job.size,
                                                    reply->uncertainties, ends_job,
                                                    .is_of_all = true, .balance = reply->balance});
    if (ends_job)
        bootstrap_end_deadlocked();
    has_reported_suspicion = true;
    has_reported_certainty = !reply->uncertainties;
    if (has_reported_certainty)
        partial_deadlock_suppress();
}

/* Wait records are long, so they are fetched by one more wave once they are known to be needed. */
static void decide(struct wave_reply *reply, int64_t now)
{
    assert(parent == NOBODY && stage == NO_WAVE);
    bool has_records = query.wants_records;
    if (has_records)
        add_exited_ranks(reply);
    reply->uncertainties |= reply->balance.frames != 0 ? UNCERTAIN_IN_TRANSIT : 0;
    reply->holds_sends &=
        !(reply->uncertainties & UNCERTAIN_IN_TRANSIT); /* a match ack may be coming */
    query = (struct wave_query){
        .number = query.number, .is_certain = !reply->uncertainties, .releaser = NOBODY};
    next_wave = now;
    if (!all_are_idle(reply) || !(reply->holds_sends || is_worth_reporting(reply))) {
        next_wave += MIN(reply->shortest_idle_time / 4, delays(MOST_DELAYS_BETWEEN_WAVES));
    } else if (!has_records) {
        query.wants_records = true;
    } else if (reply->holds_sends) {
        int holder = deadlock_holder_in_cycle(reply->records);
        query.releaser = holder >= 0 ? holder : EVERYBODY;
    } else {
        report(reply);
    }
    oob_has_work = true;
}

/* An out-of-band message that goes by frames can be lost like any other frame, so a wave that gets
 * no reply is begun again, ever more rarely. */
static void begin_if_time(int64_t now)
{
    enum { MOST_DOUBLINGS = 6 };
    if (stage == COLLECTING && now >= time_to_give_up) {
        abandon_wave();
        waves_given_up += waves_given_up < MOST_DOUBLINGS;
    }
    if (stage != NO_WAVE || now < next_wave)
        return;
    query.number++;
    query.exit_count = exit_count;
    query.exit_digest = exit_digest;
    stage = ASKED;
    time_to_give_up =
        bootstrap_can_relay() ? INT64_MAX : now + (longest_transit() << waves_given_up);
}

static void accept_query(void)
{
    if (!has_incoming || incoming.exit_count != exit_count || incoming.exit_digest != exit_digest)
        return;
    has_incoming = false;
    forget_replies();
    query = incoming;
    stage = ASKED;
}

static void follow_exits(void)
{
    if (tree_exit_count == exit_count)
        return;
    abandon_wave();
    find_place_in_tree();
}

void wave_visit_neighbours(void (*visit)(int rank))
{
    follow_exits();
    if (parent != NOBODY)
        visit(parent);
    for (const struct wave_child *child = children; child < children + child_count; child++)
        visit(child->rank);
}

void wave_advance(const struct long_wait *test, int64_t now)
{
    follow_exits();
    if (parent == NOBODY)
        begin_if_time(now);
    else
        accept_query();
    if (stage == ASKED) {
        forward_query(now); /* the rank checks its condition again before it replies */
        return;
    }
    if (stage == COLLECTING && now >= next_repeat) {
        next_repeat = now + (now - asked_at) / 2;
        ask_silent_children();
    }
    struct wave_reply *reply = stage == COLLECTING && all_have_replied() ? sum_up(test, now) : NULL;
    if (!reply)
        return;
    forget_replies();
    stage = NO_WAVE;
    if (parent == NOBODY)
        decide(reply, now);
    else
        oob_send(parent, OOB_WAVE, message_number(), reply, reply_size(subtree_size));
    free(reply);
}

int64_t wave_deadline(void)
{
    if (stage == COLLECTING)
        return parent == NOBODY ? MIN(next_repeat, time_to_give_up) : next_repeat;
    return stage == NO_WAVE && parent == NOBODY ? next_wave : INT64_MAX;
}
