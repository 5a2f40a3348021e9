#include "transport/tcp/arrivals.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 };

/* The first span that does not lie wholly before the number, or `count`. */
static size_t find_span(const struct tcp_arrivals *arrivals, uint64_t number)
{
    size_t low = 0, high = arrivals->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (arrivals->spans[middle].last < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool tcp_arrivals_include(const struct tcp_arrivals *arrivals, uint64_t number)
{
    size_t at = find_span(arrivals, number);
    return number < arrivals->next || (at < arrivals->count && arrivals->spans[at].first <= number);
}

static void remove_span(struct tcp_arrivals *arrivals, size_t at)
{
    struct tcp_span *span = &arrivals->spans[at];
    memmove(span, span + 1, (--arrivals->count - at) * sizeof *span);
}

static bool insert_span(struct tcp_arrivals *arrivals, size_t at, uint64_t number)
{
    if (arrivals->count == arrivals->capacity) {
        size_t doubled = MAX(2 * arrivals->capacity, FIRST_CAPACITY);
        struct tcp_span *larger = doubled <= TCP_GAP_LIMIT
                                      ? reallocarray(arrivals->spans, doubled, sizeof *larger)
                                      : NULL;
        if (!larger)
            return false;
        arrivals->spans = larger;
        arrivals->capacity = doubled;
    }
    struct tcp_span *span = &arrivals->spans[at];
    memmove(span + 1, span, (arrivals->count++ - at) * sizeof *span);
    *span = (struct tcp_span){number, number};
    return true;
}

enum tcp_arrival tcp_arrivals_note_any(struct tcp_arrivals *arrivals, uint64_t number)
{
    if (tcp_arrivals_include(arrivals, number))
        return TCP_REPEATED;
    struct tcp_span *spans = arrivals->spans;
    size_t at = find_span(arrivals, number);
    bool joins_later = at < arrivals->count && spans[at].first == number + 1;
    uint64_t last = joins_later ? spans[at].last : number;
    if (number == arrivals->next) {
        arrivals->next = last + 1;
    } else if (at > 0 && spans[at - 1].last + 1 == number) {
        spans[at - 1].last = last;
    } else if (joins_later) {
        spans[at].first = number;
        return TCP_FIRST_ARRIVAL;
    } else if (!insert_span(arrivals, at, number)) {
        return TCP_UNRECORDED;
    }
    if (joins_later)
        remove_span(arrivals, at);
    return TCP_FIRST_ARRIVAL;
}

void tcp_arrivals_clear(struct tcp_arrivals *arrivals)
{
    free(arrivals->spans);
    *arrivals = (struct tcp_arrivals){0};
}
