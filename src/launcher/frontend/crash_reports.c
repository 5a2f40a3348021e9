#include "launcher/frontend/crash_reports.h"

#include "commands/common/crash_list.h"
#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <stdlib.h>
#include <string.h>

enum { QUIET_PERIOD = SECOND };

static void print_reports(struct event_timer *timer);

static struct crash_list unprinted;
static bool *has_report; /* by rank */
static bool is_deferring;
static struct event_timer quiet_timer = {.expired = print_reports};

static void print_reports(struct event_timer *timer)
{
    event_timer_stop(&main_loop, timer);
    char *text = crash_list_take_text(&unprinted);
    route_send(LAUNCHER_MSG_STDERR, PARTY_FRONTEND, PARTY_FRONTEND, text, strlen(text));
    free(text);
}

void crash_reports_receive(const struct launcher_message *message)
{
    if (!has_report)
        has_report = xcalloc(job.options.size, sizeof *has_report);
    has_report[message->from] = true;
    crash_list_add(&unprinted, message->from, message->body, message->size);
    if (!is_deferring)
        event_timer_start(&main_loop, &quiet_timer, QUIET_PERIOD);
}

void crash_reports_defer(void)
{
    is_deferring = true;
    event_timer_stop(&main_loop, &quiet_timer);
}

bool crash_reports_have(int rank)
{
    return has_report && has_report[rank];
}

void crash_reports_flush(void)
{
    if (unprinted.count > 0)
        print_reports(&quiet_timer);
}
