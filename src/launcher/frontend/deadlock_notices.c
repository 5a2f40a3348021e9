#include "launcher/frontend/deadlock_notices.h"

#include "bootstrap/deadlock_protocol.h"
#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <string.h>

/* So that the exits at the end of a job make one notice. */
enum { NOTICE_DELAY = 50 * MILLISECOND };

static void answer_all(struct event_timer *timer);

static struct reader {
    bool has_exited, awaits_notice;
    uint32_t known;
} * readers; /* by rank */
static int32_t *exits;
static uint32_t exit_count;
static struct event_timer notice_timer = {.expired = answer_all};

static struct reader *reader_of(int rank)
{
    if (!readers) {
        readers = allocate(job.options.size, sizeof *readers);
        exits = allocate(job.options.size, sizeof *exits);
    }
    return &readers[rank];
}

static void send_notice(int to, enum notice_kind kind, uint32_t number, const void *bytes,
                        size_t size)
{
    struct notice notice = {.kind = kind, .number = number};
    size = MIN(size, sizeof notice.bytes);
    memcpy(notice.bytes, bytes, size);
    route_send(MESSAGE_RELAY, PARTY_LAUNCHER, to, &notice, NOTICE_HEADER_SIZE + size);
}

static void answer(int rank)
{
    struct reader *reader = reader_of(rank);
    if (!reader->awaits_notice || reader->has_exited || reader->known >= exit_count)
        return;
    reader->awaits_notice = false;
    send_notice(rank, NOTICE_EXITS, reader->known, exits + reader->known,
                (exit_count - reader->known) * sizeof *exits);
}

static void answer_all(struct event_timer *timer)
{
    (void)timer;
    for (int rank = 0; rank < job.options.size; rank++)
        answer(rank);
}

void notices_note_exit(int rank)
{
    struct reader *reader = reader_of(rank);
    if (reader->has_exited)
        return;
    reader->has_exited = true;
    exits[exit_count++] = rank;
    if (!event_timer_is_running(&notice_timer))
        event_timer_start(&main_loop, &notice_timer, NOTICE_DELAY);
}

bool notices_take_request(const struct message *message)
{
    struct reader *reader = reader_of(message->from);
    if (!message_read(message, &reader->known, sizeof reader->known))
        return false;
    reader->awaits_notice = true;
    answer(message->from);
    return true;
}

void notices_tell_outside(const struct message *message)
{
    if (message->from >= 0 && message->size > 0)
        send_notice(message->from, NOTICE_OUTSIDE, message->to, message->body,
                    MIN(message->size, NOTICE_QUOTE_SIZE));
}
