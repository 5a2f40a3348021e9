#include "ft/consensus.h"

#include <assert.h>

void consensus_init(struct consensus *consensus, const struct consensus_calls *calls, int count,
                    int self, uint8_t *received)
{
    assert(self >= 0 && self < count);
    *consensus = (struct consensus){.calls = calls, .count = count, .self = self, .proposer = -1};
    consensus->received = received;
}

bool consensus_receive(struct consensus *consensus, int member, enum consensus_message type)
{
    assert(member >= 0 && member < consensus->count && member != consensus->self);
    assert(type < CONSENSUS_MESSAGES);
    consensus->received[member] |= 1u << type;
    consensus->decided |= type == CONSENSUS_DECIDED && consensus->proposer >= 0;
    /* A dead leader's proposal may be overtaken by its successor's. */
    if (type != CONSENSUS_PROPOSAL || member <= consensus->proposer)
        return false;
    consensus->proposer = member;
    consensus->calls->send(consensus, member, CONSENSUS_ACCEPTED);
    return true;
}

static bool is_other_survivor(struct consensus *consensus, int member)
{
    return member != consensus->self && !consensus->calls->is_gone(consensus, member);
}

static bool all_have_sent(struct consensus *consensus, enum consensus_message type)
{
    int *member = &consensus->first_awaited;
    while (*member < consensus->count &&
           (consensus->received[*member] & 1u << type || !is_other_survivor(consensus, *member)))
        ++*member;
    return *member == consensus->count;
}

static void propose(struct consensus *consensus)
{
    assert(consensus->leader == consensus->self);
    consensus->proposer = consensus->self;
    consensus->first_awaited = 0;
    for (int member = 0; member < consensus->count; member++)
        if (is_other_survivor(consensus, member))
            consensus->calls->send(consensus, member, CONSENSUS_PROPOSAL);
}

static void lead(struct consensus *consensus)
{
    if (consensus->proposer < 0) {
        if (!all_have_sent(consensus, CONSENSUS_CONTRIBUTION))
            return;
        consensus->calls->combine(consensus);
    }
    if (consensus->proposer != consensus->self)
        propose(consensus);
    consensus->decided = all_have_sent(consensus, CONSENSUS_ACCEPTED);
}

static void follow_or_lead(struct consensus *consensus)
{
    while (consensus->leader != consensus->self &&
           !is_other_survivor(consensus, consensus->leader)) {
        consensus->leader++;
        consensus->contributed = false;
    }
    if (consensus->leader == consensus->self)
        lead(consensus);
    else if (!consensus->contributed)
        consensus->calls->send(consensus, consensus->leader, CONSENSUS_CONTRIBUTION);
    consensus->contributed = true;
}

/* Those who have contributed wait for this member, even if it has yet to learn that it leads. */
static void announce_decision(struct consensus *consensus)
{
    assert(consensus->proposer >= 0);
    bool leads = consensus->proposer == consensus->self;
    for (int member = 0; member < consensus->count; member++)
        if ((leads || consensus->received[member] & 1u << CONSENSUS_CONTRIBUTION) &&
            is_other_survivor(consensus, member))
            consensus->calls->send(consensus, member, CONSENSUS_DECIDED);
}

bool consensus_advance(struct consensus *consensus)
{
    if (!consensus->decided)
        follow_or_lead(consensus);
    if (consensus->decided)
        announce_decision(consensus);
    return consensus->decided;
}
