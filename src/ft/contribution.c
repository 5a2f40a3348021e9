#include "ft/contribution.h"

#include "p2p/comm_failure.h"

#include <assert.h>

size_t decision_size(int members, bool with_contexts)
{
    return round_up(sizeof(struct agreement_decision) + members, _Alignof(struct shrink_contexts)) +
           (with_contexts ? members * sizeof(struct shrink_contexts) : 0);
}

struct shrink_contexts *decision_contexts(const struct agreement_decision *decision, int members)
{
    return (struct shrink_contexts *)((const char *)decision + decision_size(members, false));
}

static size_t contribution_size(int failed_count)
{
    return sizeof(struct agreement_contribution) + failed_count * sizeof(int32_t);
}

struct agreement_message *contribution_create(const struct comm *comm)
{
    struct agreement_message *message =
        agreement_message_create(contribution_size(processes.failures));
    if (!message)
        return NULL;
    struct agreement_contribution *contribution = contribution_in(message);
    contribution->knows_revoked = error_class(comm->closed_error) == WEFT_ERR_REVOKED;
    for (const struct weft_peer *peer = processes.first_failed; peer; peer = peer->next_failed) {
        int member = ft_member_find(comm, peer->process);
        if (member != WEFT_UNDEFINED)
            contribution->failed[contribution->failed_count++] = member;
        if (peer == comm->acknowledged)
            contribution->acknowledged_count = contribution->failed_count;
    }
    message->header.size = (uint32_t)contribution_size(contribution->failed_count);
    return message;
}

bool contribution_is_valid(const struct agreement_message *message, int members)
{
    const struct agreement_contribution *contribution = contribution_in(message);
    if (message->header.size < sizeof *contribution || contribution->failed_count < 0 ||
        message->header.size != contribution_size(contribution->failed_count) ||
        contribution->acknowledged_count > contribution->failed_count)
        return false;
    for (int i = 0; i < contribution->failed_count; i++)
        if (contribution->failed[i] < 0 || contribution->failed[i] >= members)
            return false;
    return true;
}

bool decision_is_valid(const struct agreement_message *message, int members)
{
    const struct agreement_decision *decision = decision_in(message);
    return message->header.size >= sizeof *decision && decision->unacknowledged < members &&
           message->header.size == decision_size(members, decision->all_shrink);
}

static void exclude_failed(struct agreement_decision *decision,
                           struct agreement_message *const *contributions, int members)
{
    for (int member = 0; member < members; member++) {
        const struct agreement_contribution *contribution =
            contributions[member] ? contribution_in(contributions[member]) : NULL;
        decision->excluded[member] |= !contribution;
        for (int i = 0; contribution && i < contribution->failed_count; i++)
            decision->excluded[contribution->failed[i]] = true;
    }
}

void decision_compute(const struct comm *comm, struct agreement_message *const *contributions,
                      int *ack_counts, struct agreement_message *message)
{
    assert(contributions[ft_own_member(comm)]);
    int members = ft_member_count(comm), contributors = 0;
    int second_start = comm->inter ? ft_local_start(comm) + ft_remote_start(comm) : members;
    struct agreement_decision *decision = decision_in(message);
    decision->flags[0] = decision->flags[1] = ~0;
    decision->all_shrink = contribution_in(contributions[ft_own_member(comm)])->shrinks;
    decision->all_know_revoked = true;
    exclude_failed(decision, contributions, members);
    for (int member = 0; member < members; member++) {
        if (decision->excluded[member])
            continue;
        const struct agreement_contribution *contribution = contribution_in(contributions[member]);
        contributors++;
        decision->flags[member >= second_start] &= contribution->flags;
        decision->all_shrink &= contribution->shrinks != 0;
        decision->some_shrink |= contribution->shrinks != 0;
        decision->all_know_revoked &= contribution->knows_revoked != 0;
        if (decision->all_shrink)
            decision_contexts(decision, members)[member] = contribution->contexts;
        for (int i = 0; i < contribution->acknowledged_count; i++)
            ack_counts[contribution->failed[i]]++;
    }
    decision->unacknowledged = -1;
    for (int member = members; member-- > 0;)
        if (decision->excluded[member] && ack_counts[member] < contributors)
            decision->unacknowledged = member;
    message->header.size = (uint32_t)decision_size(members, decision->all_shrink);
}
