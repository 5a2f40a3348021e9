#include "progress/socket_wait.h"

#include "base/clock.h"
#include "progress/global_lock.h"
#include "progress/progress.h"

enum { POLL_MILLISECONDS = 5 };

bool sockets_wait(struct pollfd *sockets, int count, int64_t deadline)
{
    bool busy = progress_poll(true);
    for (int i = 0; i < count; i++)
        sockets[i].revents = 0;
    global_unlock();
    int ready = poll(sockets, count, busy ? 0 : POLL_MILLISECONDS);
    global_lock();
    return ready > 0 || clock_now() < deadline;
}
