#include "launcher/agent/exit_reports.h"

#include "launcher/common/job.h"
#include "launcher/tree/route.h"

enum { EXIT_REPORT_DELAY = 500 * MILLISECOND };

static void send_exited(struct event_timer *timer);

static struct byte_queue unsent; /* of struct rank_exit */
static struct event_timer delay = {.expired = send_exited};

static void send_as(enum launcher_message_type type)
{
    struct byte_queue batch = unsent;
    unsent = (struct byte_queue){0};
    event_timer_stop(&main_loop, &delay);
    struct launcher_message message = {type, PARTY_FRONTEND, PARTY_FRONTEND, batch.memory,
                                       batch.size};
    route_message(&message);
    byte_queue_clear(&batch);
}

static void send_exited(struct event_timer *timer)
{
    (void)timer;
    send_as(LAUNCHER_MSG_EXITED);
}

/* The first host has no message to save. With fault tolerance, a rank whose exit is not known would
 * be taken for unreachable, or for dead if its host were lost. */
static void add(const void *exits, size_t size, bool are_orderly)
{
    byte_queue_append(&unsent, exits, size);
    if (!are_orderly || job.host == 0 || job.options.fault_tolerant)
        send_as(LAUNCHER_MSG_EXITED);
    else if (!event_timer_is_running(&delay))
        event_timer_start(&main_loop, &delay, EXIT_REPORT_DELAY);
}

void exit_reports_add(struct rank_exit exit)
{
    add(&exit, sizeof exit, exit.wait_status == 0 && exit.phase != RANK_PHASE_ACTIVE);
}

bool exit_reports_add_from_child(const struct launcher_message *message)
{
    if (message->size % sizeof(struct rank_exit) != 0)
        return false;
    if (message->size > 0)
        add(message->body, message->size, true);
    return true;
}

void exit_reports_send_done(void)
{
    send_as(LAUNCHER_MSG_DONE);
}
