#include "diagnostics/wait_time.h"

THREAD_LOCAL struct thread_wait_time waiting;
size_t messages_in_transfer;

void wait_time_note_poll(int64_t poll_start, bool happened)
{
    if (happened || messages_in_transfer > 0)
        wait_time_end_at(poll_start);
    else if (!waiting.since)
        waiting.since = poll_start;
}

void wait_time_end_at(int64_t time)
{
    if (waiting.since)
        waiting.total += time - waiting.since;
    waiting.since = 0;
}
