/* What each member contributes to an agreement or a shrink, and the decision that the leader
 * computes from the contributions. */
#pragma once

#include "ft/agreement_message.h"

/* A member's contexts for the shrunken communicator. */
struct shrink_contexts {
    struct context_id context, local_context;
};

struct agreement_contribution {
    int32_t flags;
    uint8_t shrinks, knows_revoked;
    struct shrink_contexts contexts;
    int32_t failed_count, acknowledged_count; /* the latter are the first of the former */
    int32_t failed[];
};

struct agreement_decision {
    int32_t flags[2]; /* of the group that is numbered first, and of the other */
    int32_t
        unacknowledged; /* an excluded member that some contributor has not acknowledged; or -1 */
    uint8_t all_shrink, some_shrink, all_know_revoked;
    /* A byte for each member, set if it is excluded. With `all_shrink`, their contexts follow. */
    uint8_t excluded[];
};

static inline struct agreement_contribution *
contribution_in(const struct agreement_message *message)
{
    return (struct agreement_contribution *)message->data;
}

static inline struct agreement_decision *decision_in(const struct agreement_message *message)
{
    return (struct agreement_decision *)message->data;
}

size_t decision_size(int members, bool with_contexts);
struct shrink_contexts *decision_contexts(const struct agreement_decision *decision, int members);

/* With the failures that this process knows of now. NULL when memory has run out. */
struct agreement_message *contribution_create(const struct comm *comm);

bool contribution_is_valid(const struct agreement_message *message, int members);
bool decision_is_valid(const struct agreement_message *message, int members);

/* Excludes each member that has not contributed, or that some contributor knows to have failed.
 * `message` has room for a decision with contexts if this process is shrinking. `ack_counts` has a
 * zeroed int for each member. */
void decision_compute(const struct comm *comm, struct agreement_message *const *contributions,
                      int *ack_counts, struct agreement_message *message);
