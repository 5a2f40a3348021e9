#include "tools/deadlock/deadlock.h"

#include "base/clock.h"
#include "base/constants.h"
#include "base/parameter.h"
#include "coll/mismatch/mismatch.h"
#include "diagnostics/status_page.h"
#include "p2p/cancel.h"
#include "progress/global_lock.h"
#include "tools/deadlock/courier.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/knot.h"
#include "tools/deadlock/lookout.h"
#include "tools/deadlock/presence.h"
#include "tools/deadlock/stall.h"
#include "tools/deadlock/sweep.h"

#include <string.h>

enum {
    LONGEST_PERIOD = 125 * MILLISECOND, /* between looks */
    LOOKS_PER_DELAY = 8,
    LONGEST_GAP = 2 * SECOND, /* between the tests of a loop that counts as polling */
};
static const int64_t LONGEST_HOLD = 3LL * SECOND;

enum { LOOK_TO_ASK = 1, LOOK_TO_REVIEW = 2 };

static int64_t next_look, latest_look;
static int64_t latest_step; /* a look, or news of a sweep */

/* Held sends are let go only after a sweep, so with those it starts sooner. */
static int64_t patience(void)
{
    int64_t delay = parameters.deadlock_delay * MILLISECOND;
    return held_sends.receiver ? delay / LOOKS_PER_DELAY : delay;
}

static int64_t period(void)
{
    return MAX(MIN(parameters.deadlock_delay * MILLISECOND / LOOKS_PER_DELAY, LONGEST_PERIOD),
               MILLISECOND);
}

static void show(const struct long_wait *test, int64_t now)
{
    if (stall.looks == 0) {
        *status_page.reason = '\0';
    } else if (stall.looks == 1) {
        struct account account;
        stall_account(test, &account);
        memcpy(status_page.reason, account.where.reason, sizeof status_page.reason);
    }
    status_page.polling_since = stall.since;
    status_page.polling_until =
        test && stall.looks > 0 ? now + 2 * MAX(now - latest_look, period()) : 0;
}

/* Peers are asked first, since their answers say more than the messages that they left here. */
static void compare_collectives(void)
{
    if (stall.looks == LOOK_TO_ASK)
        mismatch_ask_peers();
    else if (stall.looks == LOOK_TO_REVIEW)
        mismatch_review_all();
}

static void search(const struct long_wait *test, int64_t now)
{
    lookout_advance(now);
    if (!stall_goes_on(test, now))
        return;
    if (!test)
        knot_advance(now);
    sweep_advance(test, now);
}

static void look(const struct long_wait *test, int64_t now)
{
    if (now >= next_look) {
        stall_look(test, now);
        show(test, now);
        compare_collectives();
        latest_look = now;
        next_look = now + period();
    }
    latest_step = now;
    courier_has_news = false;
    exits_catch_up();
    if (stall.looks == 0 || now - stall.since < patience() || !stall_goes_on(test, now))
        return;
    exits_ask();
    if (exit_count > 0 && cancel_without_answer(rank_has_certainly_exited))
        stall_restart(now);
    else if (now - stall.since >= LONGEST_HOLD && held_sends.receiver && held_sends.receiver() >= 0)
        held_sends.let_go(false);
    else if (courier_is_usable() && (parameters.deadlock != DEADLOCK_OFF || held_sends.receiver))
        search(test, now);
}

static int64_t unless_past(int64_t deadline)
{
    return deadline > latest_step ? deadline : INT64_MAX;
}

/* A stall takes only a few looks, after which the rank sleeps until there is news. Looks that went
 * on would keep the CPUs of a crowded host busy. */
static int64_t time_to_wake(int64_t now)
{
    if (stall.looks >= LOOK_TO_REVIEW && !stall_goes_on(NULL, now))
        next_look = now + period();
    if (stall.looks < LOOK_TO_REVIEW)
        return next_look;
    int64_t hold_end = held_sends.receiver ? unless_past(stall.since + LONGEST_HOLD) : INT64_MAX;
    int64_t next_step = MIN(unless_past(sweep_deadline()), unless_past(knot_deadline()));
    next_step = MIN(next_step, unless_past(lookout_deadline()));
    return MIN(MIN(unless_past(stall.since + patience()), hold_end), next_step);
}

static int before_sleep(void)
{
    if (list_is_empty(&long_waits.all))
        return -1;
    int64_t now = clock_now(), due = courier_has_news ? now : time_to_wake(now);
    if (now < due)
        return due == INT64_MAX ? -1 : (int)MIN((due - now) / MILLISECOND + 1, INT32_MAX);
    look(NULL, now);
    return 0;
}

static void after_failed_test(progress_condition *condition, wait_describer *describe,
                              void *argument)
{
    int64_t now = clock_now();
    if (!list_is_empty(&long_waits.all) || (now < next_look && !courier_has_news))
        return;
    /* Calls on windows test for nothing in particular, and may get on without a frame. */
    if (!describe || now - latest_look > LONGEST_GAP)
        stall_restart(now);
    if (describe)
        look(&(struct long_wait){.condition = condition,
                                 .describe = describe,
                                 .argument = argument,
                                 .call = current_call},
             now);
}

static int64_t distance_from_flag(const void *member)
{
    return (int64_t)((uintptr_t)member - (uintptr_t)&lock_self.inside);
}

void deadlock_note_thread_level(int thread_level)
{
    stall.may_use_threads |=
        thread_level == WEFT_THREAD_SERIALIZED || thread_level == WEFT_THREAD_MULTIPLE;
}

void deadlock_init(void)
{
    long_waits.before_sleep = before_sleep;
    long_waits.after_failed_test = after_failed_test;
    courier_start();
    sweep_start();
    knot_start();
    lookout_start();
    presence_start();
    /* Static thread-local variables lie equally far apart in every thread. */
    status_page.name_offset = distance_from_flag(&current_call.name);
    status_page.caller_offset = distance_from_flag(&current_call.caller);
    status_page.fortran_caller_offset = distance_from_flag(&current_call.fortran_caller);
    status_page.holds = (uintptr_t)&progress.holds;
    status_page_publish();
}

void deadlock_finalize(void)
{
    mismatch_audit_all();
}
