#include "core/waiting.h"

THREAD_LOCAL struct waiting waiting;
size_t messages_on_the_move;

void waiting_note_poll(int64_t poll_start, bool happened)
{
    if (happened || messages_on_the_move > 0)
        waiting_end_at(poll_start);
    else if (!waiting.since)
        waiting.since = poll_start;
}

void waiting_end_at(int64_t time)
{
    if (waiting.since)
        waiting.total += time - waiting.since;
    waiting.since = 0;
}
