/* The record of a rank that is killed at a random moment, often while it joins its timeline, still
 * gives one that is in order and has its calls. */
#include "base/clock.h"
#include "check.h"
#include "diagnostics/current_call.h"
#include "tools/profile/call_timer.h"
#include "tools/profile/timeline.h"

#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RUNS = 100, CAPACITY = 4096 };

static _Noreturn void call_until_killed(int64_t lifetime)
{
    static const char *const names[] = {"MPI_Send", "MPI_Recv"};
    CHECK_EQUAL(call_timer_create(), 0);
    timeline_start(own_record->events, CAPACITY);
    call_timer_start();
    for (int64_t count = 0;; count++) {
        struct timed_call call;
        current_call.name = names[count % 2];
        call_timer_begin(&call);
        call_timer_end(&call);
        if (count == CAPACITY - 100)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = lifetime}, NULL);
    }
}

static void check_timeline(const struct rank_record *record)
{
    int64_t traced = 0, end = 0;
    for (int64_t i = 0; i < record->summary.event_count; i++) {
        CHECK(record->events[i].start >= end);
        end = record->events[i].end;
        traced += record->events[i].cost.calls;
    }
    /* All but the event that was being written. */
    int64_t counted = record->sites[0].cost.calls + record->sites[1].cost.calls;
    CHECK(llabs(traced - counted) < counted / 20);
    CHECK(record->summary.computing >= 0 && record->summary.transfer > 0);
}

/* Four events have been joined in pairs, and the rank ended while it moved the fifth. */
static void check_half_moved_event(void)
{
    static const int64_t spans[][3] = {
        {10, 25, 2}, {30, 45, 2}, {50, 35, 1}, {40, 45, 1}, {50, 55, 1}};
    int descriptor;
    CHECK_EQUAL(rank_record_create(CAPACITY, &descriptor), 0);
    own_record->summary.start = 1;
    own_record->summary.site_count = 1;
    for (size_t i = 0; i < sizeof spans / sizeof *spans; i++)
        own_record->events[own_record->summary.event_count++] = (struct timeline_event){
            .start = spans[i][0], .end = spans[i][1], .cost.calls = spans[i][2]};
    CHECK(rank_record_recover(own_record, rank_record_size(CAPACITY), 60));
    CHECK_EQUAL(own_record->summary.event_count, 3);
    CHECK_EQUAL(own_record->events[2].end, 55);
    close(descriptor);
}

int main(void)
{
    check_half_moved_event();
    size_t size = rank_record_size(CAPACITY);
    for (int run = 0; run < RUNS; run++) {
        int descriptor, status;
        int64_t lifetime = 1 + random_below(300);
        CHECK_EQUAL(rank_record_create(CAPACITY, &descriptor), 0);
        if (descriptor < 0)
            test_skip("the record cannot be shared");
        if (fork() == 0)
            call_until_killed(lifetime);
        CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM);
        CHECK(!rank_record_recover(own_record, size - 1, clock_now()));
        CHECK(rank_record_recover(own_record, size, clock_now()));
        check_timeline(own_record);
        own_record->summary.site_count = SITE_LIMIT + 1;
        CHECK(!rank_record_recover(own_record, size, clock_now()));
        close(descriptor);
    }
    return 0;
}
