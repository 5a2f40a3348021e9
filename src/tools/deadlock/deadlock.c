#include "tools/deadlock/deadlock.h"

#include "base/clock.h"
#include "base/constants.h"
#include "base/parameter.h"
#include "coll/mismatch/mismatch.h"
#include "diagnostics/call_site.h"
#include "diagnostics/status_page.h"
#include "p2p/cancel.h"
#include "tools/deadlock/exit_detection.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/out_of_band.h"
#include "tools/deadlock/partial_deadlock.h"
#include "tools/deadlock/peer_liveness.h"
#include "tools/deadlock/wait_record.h"
#include "tools/deadlock/wave.h"

#include <string.h>

enum {
    LONGEST_PERIOD = 125 * MILLISECOND, /* between checks */
    CHECKS_PER_DELAY = 8,
    LONGEST_GAP = 2 * SECOND, /* between the tests of a loop that counts as polling */
};
static const int64_t LONGEST_HOLD = 3LL * SECOND;

enum { CHECK_THAT_ASKS = 1, CHECK_THAT_REVIEWS = 2 };

static int64_t next_check, latest_check;
static int64_t latest_step; /* a check, or an out-of-band message */

/* Held sends are released only after a wave, so with those the first wave starts sooner. */
static int64_t delay_before_search(void)
{
    int64_t delay = parameters.deadlock_delay * MILLISECOND;
    return held_sends.receiver ? delay / CHECKS_PER_DELAY : delay;
}

static int64_t period(void)
{
    return MAX(MIN(parameters.deadlock_delay * MILLISECOND / CHECKS_PER_DELAY, LONGEST_PERIOD),
               MILLISECOND);
}

static void update_status_page(const struct long_wait *test, int64_t now)
{
    if (idle_period.checks == 0) {
        *status_page.reason = '\0';
    } else if (idle_period.checks == 1) {
        struct wait_record record;
        wait_record_fill(test, &record);
        memcpy(status_page.reason, record.where.reason, sizeof status_page.reason);
    }
    status_page.polling_since = idle_period.since;
    status_page.polling_until =
        test && idle_period.checks > 0 ? now + 2 * MAX(now - latest_check, period()) : 0;
}

/* Peers are asked first, since their answers say more than the messages that they left here. */
static void compare_collectives(void)
{
    if (idle_period.checks == CHECK_THAT_ASKS)
        mismatch_query_peers();
    else if (idle_period.checks == CHECK_THAT_REVIEWS)
        mismatch_check_all();
}

static void search(const struct long_wait *test, int64_t now)
{
    exit_detection_advance(now);
    if (!idle_period_goes_on(test, now))
        return;
    if (!test)
        partial_deadlock_advance(now);
    wave_advance(test, now);
}

static void check_rank(const struct long_wait *test, int64_t now)
{
    if (now >= next_check) {
        idle_period_check(test, now);
        update_status_page(test, now);
        compare_collectives();
        latest_check = now;
        next_check = now + period();
    }
    latest_step = now;
    oob_has_work = false;
    exits_catch_up();
    if (idle_period.checks == 0 || now - idle_period.since < delay_before_search() ||
        !idle_period_goes_on(test, now))
        return;
    exits_ask();
    if (exit_count > 0 && cancel_sends_to_exited(rank_has_certainly_exited))
        idle_period_restart(now);
    else if (now - idle_period.since >= LONGEST_HOLD && held_sends.receiver &&
             held_sends.receiver() >= 0)
        held_sends.release(false);
    else if (oob_is_usable() && (parameters.deadlock != DEADLOCK_OFF || held_sends.receiver))
        search(test, now);
}

static int64_t unless_past(int64_t deadline)
{
    return deadline > latest_step ? deadline : INT64_MAX;
}

/* An idle period gets only a few checks, after which the rank sleeps until a message comes. Endless
 * checks would keep the CPUs of an oversubscribed host busy. */
static int64_t time_to_wake(int64_t now)
{
    if (idle_period.checks >= CHECK_THAT_REVIEWS && !idle_period_goes_on(NULL, now))
        next_check = now + period();
    if (idle_period.checks < CHECK_THAT_REVIEWS)
        return next_check;
    int64_t hold_end =
        held_sends.receiver ? unless_past(idle_period.since + LONGEST_HOLD) : INT64_MAX;
    int64_t next_step = MIN(unless_past(wave_deadline()), unless_past(partial_deadlock_deadline()));
    next_step = MIN(next_step, unless_past(exit_detection_deadline()));
    return MIN(MIN(unless_past(idle_period.since + delay_before_search()), hold_end), next_step);
}

static int before_sleep(void)
{
    if (list_is_empty(&long_waits.all))
        return -1;
    int64_t now = clock_now(), deadline = oob_has_work ? now : time_to_wake(now);
    if (now < deadline)
        return deadline == INT64_MAX ? -1 : (int)MIN((deadline - now) / MILLISECOND + 1, INT32_MAX);
    check_rank(NULL, now);
    return 0;
}

static void after_failed_test(progress_condition *condition, wait_describer *describe,
                              void *argument)
{
    int64_t now = clock_now();
    if (!list_is_empty(&long_waits.all) || (now < next_check && !oob_has_work))
        return;
    /* Calls on windows test for nothing in particular, and may make progress without a frame. */
    if (!describe || now - latest_check > LONGEST_GAP)
        idle_period_restart(now);
    if (describe)
        check_rank(&(struct long_wait){.condition = condition,
                                       .describe = describe,
                                       .argument = argument,
                                       .call = current_call_with_site()},
                   now);
}

void deadlock_note_thread_level(int thread_level)
{
    idle_period.may_use_threads |=
        thread_level == WEFT_THREAD_SERIALIZED || thread_level == WEFT_THREAD_MULTIPLE;
}

void deadlock_init(void)
{
    long_waits.before_sleep = before_sleep;
    long_waits.after_failed_test = after_failed_test;
    oob_start();
    wave_start();
    partial_deadlock_start();
    exit_detection_start();
    peer_liveness_start();
    status_page_publish();
}

void deadlock_finalize(void)
{
    mismatch_final_check_all();
}
