#include "watch/watch.h"

#include "base/clock.h"
#include "base/constants.h"
#include "base/parameter.h"
#include "boot/beacon.h"
#include "coll/discord.h"
#include "core/lane.h"
#include "p2p/cancel.h"
#include "watch/courier.h"
#include "watch/exits.h"
#include "watch/knot.h"
#include "watch/lookout.h"
#include "watch/presence.h"
#include "watch/stall.h"
#include "watch/sweep.h"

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
        *beacon.needs = '\0';
    } else if (stall.looks == 1) {
        struct account account;
        stall_account(test, &account);
        memcpy(beacon.needs, account.where.needs, sizeof beacon.needs);
    }
    beacon.polling_since = stall.since;
    beacon.polling_until = test && stall.looks > 0 ? now + 2 * MAX(now - latest_look, period()) : 0;
}

/* Peers are asked first, since their answers say more than the messages that they left here. */
static void compare_collectives(void)
{
    if (stall.looks == LOOK_TO_ASK)
        discord_ask_peers();
    else if (stall.looks == LOOK_TO_REVIEW)
        discord_review_all();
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

static void after_vain_test(progress_condition *condition, void *argument)
{
    int64_t now = clock_now();
    if (!list_is_empty(&long_waits.all) || (now < next_look && !courier_has_news))
        return;
    /* Calls on windows test for nothing in particular, and may get on without a frame. */
    bool describable = needs_can_describe(condition);
    if (!describable || now - latest_look > LONGEST_GAP)
        stall_restart(now);
    if (describable)
        look(
            &(struct long_wait){.condition = condition, .argument = argument, .call = current_call},
            now);
}

static int64_t distance_from_flag(const void *member)
{
    return (int64_t)((uintptr_t)member - (uintptr_t)&lane_self.inside);
}

void watch_start(int thread_level)
{
    stall.may_use_threads |=
        thread_level == WEFT_THREAD_SERIALIZED || thread_level == WEFT_THREAD_MULTIPLE;
    if (long_waits.before_sleep)
        return;
    long_waits.before_sleep = before_sleep;
    long_waits.after_vain_test = after_vain_test;
    discord_start();
    sweep_start();
    knot_start();
    lookout_start();
    presence_start();
    /* Static thread-local variables lie equally far apart in every thread. */
    beacon.name_offset = distance_from_flag(&current_call.name);
    beacon.caller_offset = distance_from_flag(&current_call.caller);
    beacon.fortran_caller_offset = distance_from_flag(&current_call.fortran_caller);
    beacon.holds = (uintptr_t)&progress.holds;
    beacon_light();
}

void watch_finalize(void)
{
    discord_audit_all();
}
