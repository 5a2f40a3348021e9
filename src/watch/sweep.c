#include "watch/sweep.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "boot/boot.h"
#include "watch/courier.h"
#include "watch/report.h"

#include <stdlib.h>
#include <string.h>

enum { FAN_OUT = 16, NOBODY = -1, EVERYBODY = -2 };

/* In units of the parameter `deadlock_delay`. It is usual to wait long for another job. */
enum { SUSPICION_DELAYS = 5, OTHER_JOB_DELAYS = 60, MOST_DELAYS_BETWEEN_SWEEPS = 10 };

struct question {
    uint32_t number;
    uint8_t wants_accounts, is_certain;
    uint16_t unused;
    int32_t let_go; /* the rank that is to let its held sends go, or NOBODY or EVERYBODY */
};

/* Of a rank and all below it. */
struct answer {
    int64_t shortest_stall;
    uint32_t balance, doubts;
    uint32_t barrier_entered, barrier_awaited; /* the launcher's: by all, and first by any */
    uint8_t moved;                             /* one of them, since the sweep before */
    uint8_t computing, holds_sends;
    struct account accounts[]; /* by rank, if they were asked for */
};

/* It answers for the ranks from its own up to `end`. */
struct child {
    int rank, end;
    struct answer *answer;
    size_t arrived;
};

static int parent = NOBODY, subtree_size, child_count;
static struct child children[FAN_OUT];
static enum { IDLE, ASKED, COLLECTING } stage;
static struct question question = {.let_go = NOBODY};

/* With sessions a child may not have started yet, so the question is repeated, ever more rarely. */
static int64_t asked_at, next_repeat;

/* What this rank said in the sweep before. */
static uint64_t answered_stall;
static uint32_t answered_doubts;

/* Rank 0's alone. */
static int64_t next_sweep;
static bool has_told_suspicion, has_told_certainty;

static size_t answer_size(int ranks)
{
    return sizeof(struct answer) + (question.wants_accounts ? ranks * sizeof(struct account) : 0);
}

static size_t answer_size_of(const struct child *child)
{
    return answer_size(child->end - child->rank);
}

static void take_piece(int from, struct letter_piece piece)
{
    struct question asked = question;
    if (from == parent && piece.size == sizeof asked)
        memcpy(&asked, piece.bytes, sizeof asked);
    if (stage == IDLE && asked.number != question.number) {
        question = asked;
        stage = ASKED;
        courier_has_news = true;
    }
    for (struct child *child = children; child < children + child_count; child++) {
        if (child->rank != from || !child->answer || piece.total != answer_size_of(child))
            continue;
        memcpy((char *)child->answer + piece.offset, piece.bytes, piece.size);
        child->arrived += piece.size;
        courier_has_news |= child->arrived == piece.total;
    }
}

/* Each child gets an equal run of the ranks that follow its parent. */
static void split(int rank, int end)
{
    int run = (end - rank - 1 + FAN_OUT - 1) / FAN_OUT;
    child_count = 0;
    for (int first = rank + 1; first < end; first += run)
        children[child_count++] = (struct child){.rank = first, .end = MIN(first + run, end)};
}

void sweep_start(void)
{
    int rank = 0, end = boot_job.size;
    for (split(rank, end); rank != boot_job.rank; split(rank, end)) {
        const struct child *child = children;
        while (child->end <= boot_job.rank)
            child++;
        parent = rank;
        rank = child->rank;
        end = child->end;
    }
    subtree_size = end - rank;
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

static void ask_silent_children(void)
{
    for (const struct child *child = children; child < children + child_count; child++)
        if (child->arrived == 0)
            courier_send(child->rank, TOPIC_SWEEP, question.number, &question, sizeof question);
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
    next_repeat = boot_job.all_published ? INT64_MAX : now + SECOND;
    ask_silent_children();
    if ((question.let_go == boot_job.rank || question.let_go == EVERYBODY) && held_sends.receiver &&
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
    sum->balance += part->balance;
    sum->doubts |= part->doubts;
    sum->moved |= part->moved;
    sum->computing |= part->computing;
    sum->holds_sends |= part->holds_sends;
    sum->barrier_entered = MIN(sum->barrier_entered, part->barrier_entered);
    sum->barrier_awaited = MIN(sum->barrier_awaited, part->barrier_awaited);
    if (question.wants_accounts)
        memcpy(sum->accounts + child->rank - boot_job.rank, part->accounts,
               answer_size_of(child) - sizeof *part);
}

static struct answer *sum_up(const struct long_wait *test, int64_t now)
{
    struct answer *answer = calloc(1, answer_size(subtree_size));
    if (!answer)
        return NULL;
    struct account own;
    stall_account(test, &own);
    answer->shortest_stall = now - stall.since;
    answer->balance = stall_frame_balance();
    answer->doubts = own.doubts;
    answer->moved =
        own.under_way || stall.serial != answered_stall || own.doubts != answered_doubts;
    answer->computing = own.computing;
    answer->holds_sends = own.holds_sends;
    answer->barrier_entered = boot_job.barriers;
    answer->barrier_awaited = own.finalizing ? boot_job.barriers : UINT32_MAX;
    answered_stall = own.under_way ? 0 : stall.serial;
    answered_doubts = own.doubts;
    if (question.wants_accounts) {
        answer->accounts[0] = own;
        stall_flush_output();
    }
    for (const struct child *child = children; child < children + child_count; child++)
        add_child(answer, child);
    return answer;
}

/* A barrier that all have entered waits only for the launcher. Frames to or from another job are
 * counted on one side only. */
static bool stands_still(const struct answer *answer)
{
    bool is_quiet = answer->balance == 0 || answer->doubts & DOUBT_OTHER_JOB;
    return !answer->moved && is_quiet && answer->barrier_awaited > answer->barrier_entered &&
           !(answer->doubts && answer->computing);
}

static bool is_worth_telling(const struct answer *answer)
{
    if (parameters.deadlock == DEADLOCK_OFF || has_told_certainty)
        return false;
    int delays = answer->doubts & DOUBT_OTHER_JOB ? OTHER_JOB_DELAYS : SUSPICION_DELAYS;
    return !answer->doubts ||
           (!has_told_suspicion &&
            answer->shortest_stall >= delays * parameters.deadlock_delay * MILLISECOND);
}

static void tell(struct answer *answer)
{
    bool ends_job = !answer->doubts && parameters.deadlock == DEADLOCK_ABORT;
    report_print(&(struct verdict){answer->accounts, boot_job.size, answer->doubts, ends_job});
    if (ends_job)
        boot_abort(EXIT_FAILURE);
    has_told_suspicion = true;
    has_told_certainty = !answer->doubts;
}

/* Accounts are long, so they are fetched by one more sweep once they are known to be needed. */
static void judge(struct answer *answer, int64_t now)
{
    bool has_accounts = question.wants_accounts;
    int64_t longest_gap = MOST_DELAYS_BETWEEN_SWEEPS * parameters.deadlock_delay * MILLISECOND;
    question = (struct question){
        .number = question.number, .is_certain = !answer->doubts, .let_go = NOBODY};
    next_sweep = now;
    if (!stands_still(answer) || !(answer->holds_sends || is_worth_telling(answer))) {
        next_sweep += MIN(answer->shortest_stall / 4, longest_gap);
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

void sweep_advance(const struct long_wait *test, int64_t now)
{
    if (stage == IDLE && parent == NOBODY && now >= next_sweep) {
        question.number++;
        stage = ASKED;
    }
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
        courier_send(parent, TOPIC_SWEEP, question.number, answer, answer_size(subtree_size));
    free(answer);
}

int64_t sweep_deadline(void)
{
    if (stage == COLLECTING)
        return next_repeat;
    return stage == IDLE && parent == NOBODY ? next_sweep : INT64_MAX;
}
