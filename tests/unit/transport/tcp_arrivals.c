/* The record of a peer's frames agrees with a plain table, in whatever order they come. */
#include "check.h"
#include "transport/tcp/arrivals.h"

enum { FRAMES = 500 };

static void compare_with_a_table(int reach)
{
    struct tcp_arrivals arrivals = {0};
    bool seen[FRAMES + 1] = {false};
    for (int next = 0; next < FRAMES;) {
        int number = next + (int)random_below(reach) - reach / 4;
        if (number < 0 || number >= FRAMES)
            continue;
        CHECK_EQUAL(tcp_arrivals_include(&arrivals, (uint64_t)number), seen[number]);
        CHECK_EQUAL(tcp_arrivals_note(&arrivals, (uint64_t)number),
                    seen[number] ? TCP_REPEATED : TCP_FIRST_ARRIVAL);
        seen[number] = true;
        while (seen[next])
            next++;
        CHECK_EQUAL(arrivals.next, next);
    }
    CHECK_EQUAL(arrivals.count, 0);
    tcp_arrivals_clear(&arrivals);
}

static void gaps_are_limited(void)
{
    struct tcp_arrivals arrivals = {0};
    for (uint64_t gaps = 0; gaps < TCP_GAP_LIMIT; gaps++)
        CHECK_EQUAL(tcp_arrivals_note(&arrivals, 2 * gaps + 1), TCP_FIRST_ARRIVAL);
    CHECK_EQUAL(tcp_arrivals_note(&arrivals, UINT64_MAX), TCP_UNRECORDED);
    CHECK_EQUAL(tcp_arrivals_note(&arrivals, 0), TCP_FIRST_ARRIVAL);
    CHECK_EQUAL(tcp_arrivals_note(&arrivals, UINT64_MAX), TCP_FIRST_ARRIVAL);
    tcp_arrivals_clear(&arrivals);
}

int main(void)
{
    for (int reach = 1; reach < FRAMES; reach += 1 + reach / 8)
        compare_with_a_table(reach);
    gaps_are_limited();
    return 0;
}
