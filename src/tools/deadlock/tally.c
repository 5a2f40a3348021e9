#include "tools/deadlock/tally.h"

#include "bootstrap/bootstrap.h"
#include "p2p/peer.h"
#include "tools/deadlock/exits.h"

/* Ordered frames are counted by their sequence numbers, at no cost to short messages. */
struct frames frames_with(int process)
{
    const struct weft_peer *peer = processes.peers[process];
    if (!peer)
        return (struct frames){0, 0};
    return (struct frames){peer->next_sequence + peer->unordered_sent,
                           peer->expected_sequence + peer->unordered_handled};
}

static struct tally tally_of(uint32_t frames, uint32_t sender, uint32_t receiver)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t hash = (((uint64_t)sender << 32 | receiver) + 1) * golden_ratio;
    hash = (hash ^ hash >> 29) * golden_ratio;
    return (struct tally){frames, frames * sender, frames * receiver,
                          frames * (uint32_t)(hash >> 32)};
}

void tally_add(struct tally *sum, struct tally part)
{
    sum->frames += part.frames;
    sum->senders += part.senders;
    sum->receivers += part.receivers;
    sum->pairs += part.pairs;
}

struct tally tally_of_this_rank(void)
{
    struct tally sum = {0};
    for (int rank = 0; rank < this_job.size; rank++) {
        if (!processes.peers[rank] || rank_has_exited(rank))
            continue;
        struct frames frames = frames_with(rank);
        tally_add(&sum, tally_of(frames.sent, this_job.rank, rank));
        tally_add(&sum, tally_of(-frames.handled, rank, this_job.rank));
    }
    return sum;
}

bool tally_find_pair(struct tally sum, int *sender, int *receiver)
{
    if (sum.frames == 0)
        return false;
    uint32_t from = sum.senders / sum.frames, to = sum.receivers / sum.frames;
    *sender = (int)from;
    *receiver = (int)to;
    return MAX(from, to) < (uint32_t)this_job.size &&
           tally_of(sum.frames, from, to).pairs == sum.pairs;
}
