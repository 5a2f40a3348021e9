#include "launcher/frontend/deadlock_notices.h"

#include "bootstrap/deadlock_protocol.h"
#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <string.h>

/* So that the exits at the end of a job make one notice. */
enum { NOTICE_DELAY = 50 * MILLISECOND };

static void answer_all(struct event_timer *timer);

static struct exit_subscriber {
    bool has_exited, awaits_notice;
    uint32_t known;
} * subscribers; /* by rank */
static int32_t *exits;
static uint32_t exit_count;
static struct event_timer notice_timer = {.expired = answer_all};

static struct exit_subscriber *subscriber_of(int rank)
{
    if (!subscribers) {
        subscribers = xcalloc(job.options.size, sizeof *subscribers);
        exits = xcalloc(job.options.size, sizeof *exits);
    }
    return &subscribers[rank];
}

static void answer(int rank)
{
    struct exit_subscriber *subscriber = subscriber_of(rank);
    if (!subscriber->awaits_notice || subscriber->has_exited || subscriber->known >= exit_count)
        return;
    subscriber->awaits_notice = false;
    struct deadlock_notice notice = {.kind = NOTICE_EXITS, .number = subscriber->known};
    size_t size = MIN((exit_count - subscriber->known) * sizeof *exits, sizeof notice.bytes);
    memcpy(notice.bytes, exits + subscriber->known, size);
    route_send(LAUNCHER_MSG_RELAY, PARTY_FRONTEND, rank, &notice, NOTICE_HEADER_SIZE + size);
}

static void answer_all(struct event_timer *timer)
{
    (void)timer;
    for (int rank = 0; rank < job.options.size; rank++)
        answer(rank);
}

void deadlock_notices_rank_exited(int rank)
{
    struct exit_subscriber *subscriber = subscriber_of(rank);
    if (subscriber->has_exited)
        return;
    subscriber->has_exited = true;
    exits[exit_count++] = rank;
    if (!event_timer_is_running(&notice_timer))
        event_timer_start(&main_loop, &notice_timer, NOTICE_DELAY);
}

bool deadlock_notices_receive(const struct launcher_message *message)
{
    struct exit_subscriber *subscriber = subscriber_of(message->from);
    if (!launcher_message_read(message, &subscriber->known, sizeof subscriber->known))
        return false;
    subscriber->awaits_notice = true;
    answer(message->from);
    return true;
}
