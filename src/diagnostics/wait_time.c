#include "diagnostics/wait_time.h"

THREAD_LOCAL struct wait_time waiting, *waiting_copy;
size_t messages_in_transfer;

static void change_to(struct wait_time changed)
{
    waiting = changed;
    if (waiting_copy)
        *waiting_copy = changed;
}

void wait_time_note_poll(int64_t poll_start, bool happened)
{
    if (happened || messages_in_transfer > 0)
        wait_time_end_at(poll_start);
    else if (!waiting.since)
        change_to((struct wait_time){poll_start, waiting.total});
}

void wait_time_end_at(int64_t time)
{
    if (waiting.since)
        change_to((struct wait_time){0, waiting.total + time - waiting.since});
}
