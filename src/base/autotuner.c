#include "base/autotuner.h"

#include "base/clock.h"

enum { SAMPLES_PER_WAY = 3, SHORTEST_REST = 48, LONGEST_REST = 4096, REST_PER_LOST_USE = 400 };

/* One use of the other way tells enough if it is this long, as few disturbances are. */
enum { TELLING_BYTES = MIB, TELLING_TIME = MILLISECOND };

struct autotuner_trial autotuner_begin(struct autotuner *choice)
{
    if (choice->rest > 0) {
        choice->rest--;
        return (struct autotuner_trial){choice->special, 0};
    }
    return (struct autotuner_trial){choice->special != (choice->samples >= SAMPLES_PER_WAY),
                                    clock_now()};
}

static void decide(struct autotuner *choice, int percent)
{
    choice->special = 100 * choice->least[true] <= percent * choice->least[false];
    int64_t kept = choice->least[choice->special], other = choice->least[!choice->special];
    int64_t rest = (other - kept) * SAMPLES_PER_WAY * REST_PER_LOST_USE / kept;
    *choice = (struct autotuner){choice->special,
                                 .rest = (uint32_t)MIN(MAX(rest, SHORTEST_REST), LONGEST_REST)};
}

void autotuner_end(struct autotuner *choice, struct autotuner_trial use, size_t bytes, int percent)
{
    /* Uses may overlap, and one that was begun in an earlier stage of the round is not counted. */
    bool due = choice->special != (choice->samples >= SAMPLES_PER_WAY);
    if (use.began == 0 || choice->rest > 0 || use.special != due)
        return;
    int64_t time = MIN(clock_now() - use.began, SECOND);
    int64_t cost = time * MIB / (int64_t)bytes + 1;
    int64_t *least = &choice->least[use.special];
    *least = *least == 0 ? cost : MIN(*least, cost);
    if (++choice->samples == 2 * SAMPLES_PER_WAY ||
        (use.special != choice->special && bytes >= TELLING_BYTES && time >= TELLING_TIME))
        decide(choice, percent);
}
