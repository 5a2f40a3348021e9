#include "ft/consensus.h"

void consensus_init(struct consensus *consensus, const struct consensus_calls *calls, int count,
                    int self, uint8_t *heard)
{
    *consensus = (struct consensus){.calls = calls, .count = count, .self = self, .proposer = -1};
    consensus->heard = heard;
}

bool consensus_hear(struct consensus *consensus, int member, enum word word)
{
    consensus->heard[member] |= 1u << word;
    consensus->decided |= word == WORD_DECIDED && consensus->proposer >= 0;
    /* A dead leader's proposal may be overtaken by its successor's. */
    if (word != WORD_PROPOSAL || member <= consensus->proposer)
        return false;
    consensus->proposer = member;
    consensus->calls->send(consensus, member, WORD_ACCEPTED);
    return true;
}

static bool is_other_survivor(struct consensus *consensus, int member)
{
    return member != consensus->self && !consensus->calls->is_gone(consensus, member);
}

static bool all_have_said(struct consensus *consensus, enum word word)
{
    int *member = &consensus->first_owing;
    while (*member < consensus->count &&
           (consensus->heard[*member] & 1u << word || !is_other_survivor(consensus, *member)))
        ++*member;
    return *member == consensus->count;
}

static void propose(struct consensus *consensus)
{
    consensus->proposer = consensus->self;
    consensus->first_owing = 0;
    for (int member = 0; member < consensus->count; member++)
        if (is_other_survivor(consensus, member))
            consensus->calls->send(consensus, member, WORD_PROPOSAL);
}

static void lead(struct consensus *consensus)
{
    if (consensus->proposer < 0) {
        if (!all_have_said(consensus, WORD_VOTE))
            return;
        consensus->calls->count_votes(consensus);
    }
    if (consensus->proposer != consensus->self)
        propose(consensus);
    consensus->decided = all_have_said(consensus, WORD_ACCEPTED);
}

static void follow_or_lead(struct consensus *consensus)
{
    while (consensus->leader != consensus->self &&
           !is_other_survivor(consensus, consensus->leader)) {
        consensus->leader++;
        consensus->voted = false;
    }
    if (consensus->leader == consensus->self)
        lead(consensus);
    else if (!consensus->voted)
        consensus->calls->send(consensus, consensus->leader, WORD_VOTE);
    consensus->voted = true;
}

/* Those who have voted wait for this member, even if it has yet to learn that it leads. */
static void tell_decision(struct consensus *consensus)
{
    bool leads = consensus->proposer == consensus->self;
    for (int member = 0; member < consensus->count; member++)
        if ((leads || consensus->heard[member] & 1u << WORD_VOTE) &&
            is_other_survivor(consensus, member))
            consensus->calls->send(consensus, member, WORD_DECIDED);
}

bool consensus_advance(struct consensus *consensus)
{
    if (!consensus->decided)
        follow_or_lead(consensus);
    if (consensus->decided)
        tell_decision(consensus);
    return consensus->decided;
}
