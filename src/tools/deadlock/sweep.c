#include "tools/deadlock/sweep.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "tools/deadlock/courier.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/knot.h"
#include "tools/deadlock/report.h"

#include <stdlib.h>
#include <string.h>

enum { FAN_OUT = 16, NOBODY = -1, EVERYBODY = -2 };

/* In units of the parameter `deadlock_delay`. It is usual to wait long for another job, and a
 * network may be slow. */
enum { SUSPICION_DELAYS = 5, LONG_DELAYS = 60, MOST_DELAYS_BETWEEN_SWEEPS = 10 };

/* However short that parameter is, a frame is not missed sooner. */
static const int64_t SHORTEST_TRANSIT = 3LL * SECOND;

struct question {
    uint32_t number;
    uint32_t exit_count; /* which decides the tree */
    uint64_t exit_digest;
    uint8_t wants_accounts, is_certain;
    uint16_t unused;
    int32_t let_go; /* the rank that is to let its held sends go, or NOBODY or EVERYBODY */
};

/* Of a rank and all below it. */
struct answer {
    int64_t shortest_stall;
    struct tally tally;
    uint32_t doubts;
    uint32_t barrier_entered, barrier_awaited; /* the launcher's: by all, and first by any */
    uint8_t moved;                             /* one of them, since the sweep before */
    uint8_t computing, holds_sends;
    struct account accounts[]; /* by rank, if they were asked for */
};

/* It answers for the ranks from its own up to `end`, some of which may have exited. */
struct child {
    int rank, end;
    struct answer *answer;
    size_t arrived;
};

static int parent = NOBODY, subtree_size, child_count;
static struct child children[FAN_OUT];
static uint32_t tree_exit_count; /* for which those were worked out */
static enum { IDLE, ASKED, COLLECTING } stage;
static struct question question = {.let_go = NOBODY};
static struct question incoming; /* the newest, which may be for a tree that is not yet known */
static bool has_incoming;

/* With sessions a child may not have started yet, so the question is repeated, ever more rarely. */
static int64_t asked_at, next_repeat;

/* What this rank said in the sweep before. */
static uint64_t answered_stall;
static uint32_t answered_doubts, answered_number;

/* The root's alone. */
static int64_t next_sweep, time_to_give_up;
static int sweeps_given_up;
static bool has_told_suspicion, has_told_certainty;

static size_t answer_size(int ranks)
{
    return sizeof(struct answer) + (question.wants_accounts ? ranks * sizeof(struct account) : 0);
}

static size_t answer_size_of(const struct child *child)
{
    return answer_size(child->end - child->rank);
}

/* Tells the letters of this sweep from those of earlier ones, which may have had another root. */
static uint32_t letter_number(void)
{
    enum { SWEEP_BITS = 12 };
    return (question.exit_count << SWEEP_BITS) + question.number % (1 << SWEEP_BITS);
}

static void take_question(int from, struct letter_piece piece)
{
    struct question asked;
    if (from > this_job.rank || piece.size != sizeof asked)
        return;
    memcpy(&asked, piece.bytes, sizeof asked);
    if (asked.exit_count > incoming.exit_count || (asked.exit_count == incoming.exit_count &&
                                                   (int32_t)(asked.number - incoming.number) > 0)) {
        incoming = asked;
        has_incoming = courier_has_news = true;
    }
}

static void take_piece(int from, struct letter_piece piece)
{
    take_question(from, piece);
    for (struct child *child = children; child < children + child_count; child++) {
        if (child->rank != from || !child->answer || piece.number != letter_number() ||
            piece.total != answer_size_of(child))
            continue;
        memcpy((char *)child->answer + piece.offset, piece.bytes, piece.size);
        child->arrived += piece.size;
        courier_has_news |= child->arrived == piece.total;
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
        struct child child = {.end = MIN(first + run, end)};
        child.rank = first_remaining(first, child.end);
        if (child.rank < child.end)
            children[child_count++] = child;
    }
}

static void find_place_in_tree(void)
{
    int end = this_job.size, rank = first_remaining(0, end);
    parent = NOBODY;
    for (split(rank, end); rank != this_job.rank; split(rank, end)) {
        const struct child *child = children;
        while (child->end <= this_job.rank)
            child++;
        parent = rank;
        rank = child->rank;
        end = child->end;
    }
    subtree_size = end - rank;
    tree_exit_count = exit_count;
}

void sweep_start(void)
{
    find_place_in_tree();
    courier_listen(TOPIC_SWEEP, take_piece);
}

static void forget_answers(void)
{
    for (struct child *child = children; child < children + child_count; child++) {
        free(child->answer);
        child->answer = NULL;
        child->arrived = 0;
    }
}

/* The gap in the numbers keeps the next sweep from counting as the second of two. */
static void abandon_sweep(void)
{
    forget_answers();
    stage = IDLE;
    question = (struct question){.number = question.number + 1, .let_go = NOBODY};
    next_sweep = 0;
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
    for (const struct child *child = children; child < children + child_count; child++)
        if (child->arrived == 0)
            courier_send(child->rank, TOPIC_SWEEP, letter_number(), &question, sizeof question);
}

/* Without memory it is tried again in the next stall. */
static void pass_question_on(int64_t now)
{
    for (struct child *child = children; child < children + child_count; child++) {
        if (!(child->answer = malloc(answer_size_of(child)))) {
            forget_answers();
            return;
        }
    }
    stage = COLLECTING;
    courier_has_news |= child_count == 0;
    asked_at = now;
    next_repeat = this_job.all_published ? INT64_MAX : now + SECOND;
    ask_silent_children();
    if ((question.let_go == this_job.rank || question.let_go == EVERYBODY) && held_sends.receiver &&
        held_sends.receiver() >= 0) {
        held_sends.let_go(question.is_certain);
        stall_restart(now);
    }
}

static bool all_have_answered(void)
{
    for (const struct child *child = children; child < children + child_count; child++)
        if (child->arrived < answer_size_of(child))
            return false;
    return true;
}

static void add_child(struct answer *sum, const struct child *child)
{
    const struct answer *part = child->answer;
    sum->shortest_stall = MIN(sum->shortest_stall, part->shortest_stall);
    tally_add(&sum->tally, part->tally);
    sum->doubts |= part->doubts;
    sum->moved |= part->moved;
    sum->computing |= part->computing;
    sum->holds_sends |= part->holds_sends;
    sum->barrier_entered = MIN(sum->barrier_entered, part->barrier_entered);
    sum->barrier_awaited = MIN(sum->barrier_awaited, part->barrier_awaited);
    if (question.wants_accounts)
        memcpy(sum->accounts + child->rank - this_job.rank, part->accounts,
               answer_size_of(child) - sizeof *part);
}

static struct answer *sum_up(const struct long_wait *test, int64_t now)
{
    struct answer *answer = calloc(1, answer_size(parent == NOBODY ? this_job.size : subtree_size));
    if (!answer)
        return NULL;
    struct account own;
    stall_account(test, &own);
    answer->shortest_stall = now - stall.since;
    answer->tally = tally_of_this_rank();
    answer->doubts = own.doubts;
    answer->moved = own.under_way || stall.serial != answered_stall ||
                    own.doubts != answered_doubts || question.number != answered_number + 1;
    answer->computing = own.computing;
    answer->holds_sends = own.holds_sends;
    answer->barrier_entered = this_job.barriers;
    answer->barrier_awaited =
        own.finalizing && !(own.doubts & DOUBT_LAUNCHER) ? this_job.barriers : UINT32_MAX;
    answered_stall = own.under_way ? 0 : stall.serial;
    answered_doubts = own.doubts;
    answered_number = question.number;
    if (question.wants_accounts) {
        answer->accounts[0] = own;
        stall_flush_output();
    }
    for (const struct child *child = children; child < children + child_count; child++)
        add_child(answer, child);
    return answer;
}

/* A barrier that all have entered waits only for the launcher. */
static bool stands_still(const struct answer *answer)
{
    return !answer->moved && answer->barrier_awaited > answer->barrier_entered &&
           !(answer->doubts && answer->computing);
}

static int64_t time_before_suspicion(uint32_t doubts)
{
    if (doubts & DOUBT_IN_TRANSIT)
        return longest_transit();
    return delays(doubts & (DOUBT_OTHER_JOB | DOUBT_LAUNCHER) ? LONG_DELAYS : SUSPICION_DELAYS);
}

static bool is_worth_telling(const struct answer *answer)
{
    if (parameters.deadlock == DEADLOCK_OFF || has_told_certainty)
        return false;
    return !answer->doubts ||
           (!has_told_suspicion && answer->shortest_stall >= time_before_suspicion(answer->doubts));
}

/* Puts the accounts of the whole job in `answer`, which has room for them. */
static void add_exited_ranks(struct answer *answer)
{
    memmove(answer->accounts + this_job.rank, answer->accounts,
            subtree_size * sizeof *answer->accounts);
    for (int rank = 0; rank < this_job.size; rank++)
        if (rank_has_exited(rank))
            answer->accounts[rank] = (struct account){.where = {.rank = rank, .state = RANK_ENDED}};
}

static void tell(struct answer *answer)
{
    bool ends_job = !answer->doubts && parameters.deadlock == DEADLOCK_ABORT;
    report_print(&(struct verdict){answer->accounts, this_job.size, answer->doubts, ends_job,
                                   .is_of_all = true, .tally = answer->tally});
    if (ends_job)
        bootstrap_end_deadlocked();
    has_told_suspicion = true;
    has_told_certainty = !answer->doubts;
    if (has_told_certainty)
        knot_hush_job();
}

/* Accounts are long, so they are fetched by one more sweep once they are known to be needed. */
static void judge(struct answer *answer, int64_t now)
{
    bool has_accounts = question.wants_accounts;
    if (has_accounts)
        add_exited_ranks(answer);
    answer->doubts |= answer->tally.frames != 0 ? DOUBT_IN_TRANSIT : 0;
    answer->holds_sends &= !(answer->doubts & DOUBT_IN_TRANSIT); /* a receipt may be coming */
    question = (struct question){
        .number = question.number, .is_certain = !answer->doubts, .let_go = NOBODY};
    next_sweep = now;
    if (!stands_still(answer) || !(answer->holds_sends || is_worth_telling(answer))) {
        next_sweep += MIN(answer->shortest_stall / 4, delays(MOST_DELAYS_BETWEEN_SWEEPS));
    } else if (!has_accounts) {
        question.wants_accounts = true;
    } else if (answer->holds_sends) {
        int holder = report_holder_in_cycle(answer->accounts);
        question.let_go = holder >= 0 ? holder : EVERYBODY;
    } else {
        tell(answer);
    }
    courier_has_news = true;
}

/* A letter that goes by frames can be lost like any other frame, so a sweep that gets no answer is
 * begun again, ever more rarely. */
static void begin_if_due(int64_t now)
{
    enum { MOST_DOUBLINGS = 6 };
    if (stage == COLLECTING && now >= time_to_give_up) {
        abandon_sweep();
        sweeps_given_up += sweeps_given_up < MOST_DOUBLINGS;
    }
    if (stage != IDLE || now < next_sweep)
        return;
    question.number++;
    question.exit_count = exit_count;
    question.exit_digest = exit_digest;
    stage = ASKED;
    time_to_give_up =
        bootstrap_can_relay() ? INT64_MAX : now + (longest_transit() << sweeps_given_up);
}

static void take_up_question(void)
{
    if (!has_incoming || incoming.exit_count != exit_count || incoming.exit_digest != exit_digest)
        return;
    has_incoming = false;
    forget_answers();
    question = incoming;
    stage = ASKED;
}

static void follow_exits(void)
{
    if (tree_exit_count == exit_count)
        return;
    abandon_sweep();
    find_place_in_tree();
}

void sweep_visit_neighbours(void (*visit)(int rank))
{
    follow_exits();
    if (parent != NOBODY)
        visit(parent);
    for (const struct child *child = children; child < children + child_count; child++)
        visit(child->rank);
}

void sweep_advance(const struct long_wait *test, int64_t now)
{
    follow_exits();
    if (parent == NOBODY)
        begin_if_due(now);
    else
        take_up_question();
    if (stage == ASKED) {
        pass_question_on(now); /* and the rank checks its condition again before it answers */
        return;
    }
    if (stage == COLLECTING && now >= next_repeat) {
        next_repeat = now + (now - asked_at) / 2;
        ask_silent_children();
    }
    struct answer *answer = stage == COLLECTING && all_have_answered() ? sum_up(test, now) : NULL;
    if (!answer)
        return;
    forget_answers();
    stage = IDLE;
    if (parent == NOBODY)
        judge(answer, now);
    else
        courier_send(parent, TOPIC_SWEEP, letter_number(), answer, answer_size(subtree_size));
    free(answer);
}

int64_t sweep_deadline(void)
{
    if (stage == COLLECTING)
        return parent == NOBODY ? MIN(next_repeat, time_to_give_up) : next_repeat;
    return stage == IDLE && parent == NOBODY ? next_sweep : INT64_MAX;
}
