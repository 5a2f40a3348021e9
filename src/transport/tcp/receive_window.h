/* The receive window: which of a peer's sequence numbers have arrived, so that retransmitted
 * frames can be dropped. All zeros is the empty window. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TCP_GAP_LIMIT = 1 << 18 };

struct tcp_range {
    uint64_t first, last;
};

struct tcp_receive_window {
    uint64_t next;            /* the first that has not */
    struct tcp_range *ranges; /* those beyond it: rising, and each with a gap before it */
    size_t count, capacity;
};

enum tcp_arrival {
    TCP_FIRST_ARRIVAL,
    TCP_DUPLICATE,
    TCP_UNRECORDED, /* for want of memory, or past TCP_GAP_LIMIT */
};

bool tcp_window_include(const struct tcp_receive_window *window, uint64_t number);
enum tcp_arrival tcp_window_note_any(struct tcp_receive_window *window, uint64_t number);
void tcp_window_clear(struct tcp_receive_window *window);

static inline enum tcp_arrival tcp_window_note(struct tcp_receive_window *window, uint64_t number)
{
    if (UNLIKELY(number != window->next || window->count > 0))
        return tcp_window_note_any(window, number);
    window->next++;
    return TCP_FIRST_ARRIVAL;
}
