/* Which of a peer's numbered frames have arrived. All zeros is the empty record. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TCP_GAP_LIMIT = 1 << 18 };

struct tcp_span {
    uint64_t first, last;
};

struct tcp_arrivals {
    uint64_t next;          /* the first that has not */
    struct tcp_span *spans; /* those beyond it: rising, and each with a gap before it */
    size_t count, capacity;
};

enum tcp_arrival {
    TCP_FIRST_ARRIVAL,
    TCP_REPEATED,
    TCP_UNRECORDED, /* for want of memory, or past TCP_GAP_LIMIT */
};

bool tcp_arrivals_include(const struct tcp_arrivals *arrivals, uint64_t number);
enum tcp_arrival tcp_arrivals_note_any(struct tcp_arrivals *arrivals, uint64_t number);
void tcp_arrivals_clear(struct tcp_arrivals *arrivals);

static inline enum tcp_arrival tcp_arrivals_note(struct tcp_arrivals *arrivals, uint64_t number)
{
    if (UNLIKELY(number != arrivals->next || arrivals->count > 0))
        return tcp_arrivals_note_any(arrivals, number);
    arrivals->next++;
    return TCP_FIRST_ARRIVAL;
}
