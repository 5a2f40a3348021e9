/* What revocation and agreement share. Their frames bypass matching, so they work on a closed
 * communicator, and are answered even by a process that has freed it. They number the members of
 * both groups together, in an order on which all agree. */
#pragma once

#include "objects/comm.h"
#include "p2p/active_message.h"
#include "p2p/context.h"

extern uint8_t revocation_kind, agreement_kind; /* of frame */

/* Made for a communicator when it is first needed. */
struct recovery {
    struct list link;
    struct comm *comm; /* NULL until it is ready */

    bool revoked;
    bool known_to_all; /* that it is revoked */
    uint8_t *informed; /* by member; see revoke.c */

    uint32_t agreement_count;
    struct list agreements; /* undecided */
    struct list letters;    /* incomplete, or for agreements that have not begun */
};

extern struct comm_extension ft_extension;

/* NULL until it is needed. */
static inline struct recovery *recovery_of(const struct comm *comm)
{
    return comm->extensions[ft_extension.slot].state;
}

/* Leads every frame. */
struct roster_header {
    uint32_t sequence;
    int32_t sender, receiver;
    uint32_t word;
    struct context_id from, to;
};

static inline int roster_size(const struct comm *comm)
{
    return comm->size + (comm->inter ? comm->remote_size : 0);
}

/* The number of the local group's rank 0, and that of the remote group's. */
int roster_local_start(const struct comm *comm);
int roster_remote_start(const struct comm *comm);

static inline int roster_self(const struct comm *comm)
{
    return roster_local_start(comm) + comm->rank;
}

int roster_process(const struct comm *comm, int member);

/* The number of a process, or WEFT_UNDEFINED. */
int roster_find(const struct comm *comm, int process);

struct roster_header roster_header_for(const struct comm *comm, int member, uint32_t word);

static inline struct roster_header roster_answer(const struct roster_header *header, uint32_t word)
{
    return (struct roster_header){0,    header->receiver, header->sender,
                                  word, header->to,       header->from};
}

/* Whether the peer is the member that a frame names as its sender. */
bool roster_is_sender(const struct comm *comm, const struct roster_header *header,
                      const struct weft_peer *peer);

/* A frame for a failed peer is dropped. Any other trouble ends the job, as the peer would wait. */
void roster_send(struct weft_peer *peer, uint8_t kind, void *header, const struct payload *payload);

int recovery_get(struct comm *comm, struct recovery **recovery);

/* For a frame. Gives NULL if its communicator has been freed. */
int recovery_find(struct context_id context, struct recovery **recovery);

/* revoke.c */
void revocation_start(void);
void revocation_review(struct recovery *recovery);
void revocation_hand_over(struct recovery *recovery);

/* agreement.c */
void agreements_start(void);
void agreements_review(struct recovery *recovery);
