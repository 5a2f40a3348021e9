#include "tools/deadlock/knot.h"

#include "base/clock.h"
#include "base/constants.h"
#include "base/object.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "tools/deadlock/courier.h"
#include "tools/deadlock/report.h"
#include "tools/deadlock/sweep.h"

#include <stdlib.h>
#include <string.h>

enum { MEMBER_LIMIT = 8, QUESTIONS_KEPT = 8 };

struct question {
    uint32_t member_count;
    uint32_t outside; /* a bit for each member that has ended its sessions */
    int32_t members[MEMBER_LIMIT];
};

struct statement {
    uint64_t stall;
    uint32_t balance; /* frames sent to the question's members, less those handled from them */
    struct account account;
};

/* The latest that others have asked. */
static struct open_question {
    bool is_open;
    int asker;
    uint32_t number;
    struct question question;
} open_questions[QUESTIONS_KEPT];

/* This rank's own. It is the first member. */
static struct {
    uint64_t stall; /* in which it began */
    int64_t next;   /* when it begins anew, if that stall lasts */
    enum { OVER, FINDING_MEMBERS, ASKING_AGAIN } stage;
    struct question question;
    uint32_t number; /* of the latest question */
    uint32_t turn;   /* of the member that has been asked */
    uint32_t balance;
    struct statement statements[MEMBER_LIMIT], arriving;
    size_t arrived;
} search;

/* The wait, by long_waits.changes, about which nothing more is to be said. */
static uint64_t told_wait = UINT64_MAX;

static void take_question(int from, struct letter_piece piece)
{
    static unsigned count;
    struct open_question open = {.is_open = true, .asker = from, .number = piece.number};
    if (piece.size != sizeof open.question)
        return;
    memcpy(&open.question, piece.bytes, piece.size);
    if (open.question.member_count > MEMBER_LIMIT || from < 0 || from >= this_job.size)
        return;
    unsigned slot = 0;
    while (slot < QUESTIONS_KEPT &&
           !(open_questions[slot].is_open && open_questions[slot].asker == from))
        slot++;
    open_questions[slot < QUESTIONS_KEPT ? slot : count++ % QUESTIONS_KEPT] = open;
    courier_has_news = true;
}

/* Only the answer to the latest question is wanted; its number is the letter's. */
static void take_statement(int from, struct letter_piece piece)
{
    if (search.stage == OVER || from != search.question.members[search.turn] ||
        piece.number != search.number || piece.total != sizeof search.arriving)
        return;
    memcpy((char *)&search.arriving + piece.offset, piece.bytes, piece.size);
    search.arrived += piece.size;
    courier_has_news |= search.arrived == piece.total;
}

static void take_return(int to, uint32_t number)
{
    if (search.stage == OVER || to != search.question.members[search.turn] ||
        number != search.number)
        return;
    search.question.outside |= 1u << search.turn;
    search.arriving = (struct statement){
        .account.where = {.rank = to, .state = RANK_OUTSIDE, .call = "MPI_Session_finalize"}};
    search.arrived = sizeof search.arriving;
    courier_has_news = true;
}

static void hush(void)
{
    if (stall.looks > 0)
        told_wait = long_waits.changes;
}

static void take_told(int from, struct letter_piece piece)
{
    (void)from, (void)piece;
    hush();
}

static void hush_rank(int rank)
{
    if (rank == this_job.rank)
        hush();
    else
        courier_send(rank, TOPIC_KNOT_TOLD, 0, "", 1);
}

/* Without agents that would take a connection to each rank. */
void knot_hush_job(void)
{
    hush();
    for (int rank = 0; bootstrap_can_relay() && rank < this_job.size; rank++)
        hush_rank(rank);
}

void knot_start(void)
{
    courier_listen(TOPIC_KNOT_TOLD, take_told);
    courier_listen_for_returns(TOPIC_KNOT_QUESTION, take_return);
    courier_listen(TOPIC_KNOT_QUESTION, take_question);
    courier_listen(TOPIC_KNOT_STATEMENT, take_statement);
}

static struct statement statement_for(const struct question *question, const struct account *own)
{
    struct statement statement = {.stall = stall.serial, .account = *own};
    for (uint32_t i = 0; i < question->member_count; i++) {
        int rank = question->members[i];
        if (question->outside & 1u << i || rank < 0 || rank >= this_job.size)
            continue;
        struct frames frames = frames_with(rank);
        statement.balance += frames.sent - frames.handled;
    }
    return statement;
}

static void answer_questions(const struct account *own)
{
    for (struct open_question *open = open_questions; open < open_questions + QUESTIONS_KEPT;
         open++) {
        if (!open->is_open)
            continue;
        open->is_open = false;
        struct statement statement = statement_for(&open->question, own);
        stall_flush_output();
        courier_send(open->asker, TOPIC_KNOT_STATEMENT, open->number, &statement, sizeof statement);
    }
}

/* MPI_Finalize would have kept it in MPI. */
static bool may_be_outside(void)
{
    return bootstrap_can_relay() && !object_find(OBJECT_COMM, WEFT_COMM_WORLD);
}

/* False if the search is not this rank's to make, or the knot would be too large. */
static bool add_member(int rank)
{
    struct question *question = &search.question;
    for (uint32_t i = 0; i < question->member_count; i++)
        if (question->members[i] == rank)
            return true;
    if ((rank < this_job.rank && !may_be_outside()) || rank < 0 || rank >= this_job.size ||
        question->member_count == MEMBER_LIMIT)
        return false;
    question->members[question->member_count++] = rank;
    return true;
}

static bool add_partners(const struct account *account)
{
    for (int i = 0; i < WAIT_REASON_RESOURCES && account->wanted[i]; i++)
        if (!add_member((int)(account->wanted[i] - resource_of_process(0))))
            return false;
    return true;
}

static int by_rank(const void *one, const void *other)
{
    return ((const struct account *)one)->where.rank - ((const struct account *)other)->where.rank;
}

/* A knot of all ranks is the sweep's to tell. */
static void tell(void)
{
    if ((int)search.question.member_count == this_job.size && !search.question.outside)
        return;
    struct account accounts[MEMBER_LIMIT];
    int count = (int)search.question.member_count;
    for (int i = 0; i < count; i++)
        accounts[i] = search.statements[i].account;
    qsort(accounts, count, sizeof *accounts, by_rank);
    report_print(&(struct verdict){.accounts = accounts, .count = count});
    knot_hush_job();
    for (int i = 0; i < count && !bootstrap_can_relay(); i++)
        hush_rank(search.question.members[i]);
}

/* Takes the statement of the member whose turn it is, and moves on to the next. */
static void hear(const struct statement *statement)
{
    struct statement *earlier = &search.statements[search.turn];
    bool has_moved = search.stage == ASKING_AGAIN && statement->stall != earlier->stall;
    bool is_left_to_it = search.question.members[search.turn] < this_job.rank &&
                         !(search.question.outside & 1u << search.turn);
    if (search.stage == FINDING_MEMBERS && (is_left_to_it || !add_partners(&statement->account)))
        search.stage = OVER;
    *earlier = *statement;
    search.balance += statement->balance;
    bool is_last = ++search.turn == search.question.member_count;
    if (has_moved || (is_last && search.stage == ASKING_AGAIN && search.balance != 0)) {
        search.stage = OVER;
    } else if (is_last && search.stage == ASKING_AGAIN) {
        search.stage = OVER;
        tell();
    } else if (is_last && search.stage == FINDING_MEMBERS) {
        search.stage = ASKING_AGAIN;
        search.turn = search.balance = 0;
    }
}

static void ask_next(const struct account *own)
{
    while (search.stage != OVER && search.turn == 0) {
        struct statement statement = statement_for(&search.question, own);
        hear(&statement);
    }
    if (search.stage == OVER)
        return;
    search.number++;
    search.arrived = 0;
    courier_send(search.question.members[search.turn], TOPIC_KNOT_QUESTION, search.number,
                 &search.question, sizeof search.question);
}

/* Long enough for a sweep to come first if all ranks wait, and later for higher ranks, so that of
 * many knots few are told. */
static int64_t time_before_search(void)
{
    enum { DELAYS = 3, TIME_PER_RANK = 5 * MILLISECOND, STAGGER = 25 * MILLISECOND, TURNS = 16 };
    int doublings = 31 - __builtin_clz(this_job.rank + 1);
    return DELAYS * MAX(parameters.deadlock_delay * MILLISECOND, SECOND) +
           (int64_t)this_job.size * TIME_PER_RANK +
           (int64_t)(doublings * TURNS / 2 + this_job.rank % TURNS) * STAGGER;
}

int64_t knot_deadline(void)
{
    if (parameters.deadlock == DEADLOCK_OFF || told_wait == long_waits.changes)
        return INT64_MAX;
    return search.stall == stall.serial ? search.next : stall.since + time_before_search();
}

/* A partner may yet come to wait for this rank, so the search is repeated, ever more rarely. */
static void begin(int64_t now)
{
    search.next = now + MAX((now - stall.since) / 2, SECOND);
    search.stall = stall.serial;
    search.stage = FINDING_MEMBERS;
    search.question.members[0] = this_job.rank;
    search.question.member_count = 1;
    search.question.outside = 0;
    search.turn = 0;
}

static bool is_asked(void)
{
    for (int i = 0; i < QUESTIONS_KEPT; i++)
        if (open_questions[i].is_open)
            return true;
    return false;
}

void knot_advance(int64_t now)
{
    if (search.stall != stall.serial || told_wait == long_waits.changes)
        search.stage = OVER;
    bool is_due = now >= knot_deadline();
    bool is_answered = search.stage != OVER && search.arrived == sizeof search.arriving;
    if (!is_due && !is_answered && !is_asked())
        return;
    struct account own;
    stall_account(NULL, &own);
    if (!own.waits_only_for_wanted || own.doubts || own.under_way || own.holds_sends)
        return;
    answer_questions(&own);
    if (is_due)
        begin(now);
    else if (is_answered)
        hear(&search.arriving);
    if (is_due || is_answered)
        ask_next(&own);
}
