/* What revocation and agreement keep for each communicator. ft.c creates and frees it. */
#pragma once

#include "base/list.h"
#include "objects/comm.h"
#include "p2p/matching/context.h"

/* Created when it is first needed. */
struct ft_comm_state {
    struct list link;
    struct comm *comm; /* NULL until it is ready */

    bool revoked;
    bool known_to_all; /* that it is revoked */
    uint8_t *notified; /* by member; see revoke.c */

    uint32_t agreement_count;
    struct list agreements; /* undecided */
    struct list messages;   /* incomplete, or for agreements that have not begun */
};

extern struct comm_extension ft_extension;

/* NULL until it is needed. */
static inline struct ft_comm_state *ft_state_of(const struct comm *comm)
{
    return comm->extensions[ft_extension.slot].state;
}

int ft_state_get(struct comm *comm, struct ft_comm_state **state);

/* For an arriving message. Gives NULL if its communicator has been freed. */
int ft_state_find(struct context_id context, struct ft_comm_state **state);

/* revoke.c */
void revocation_init(void);
void revocation_progress(struct ft_comm_state *state);
void revocation_flush(struct ft_comm_state *state);

/* agreement.c */
void agreements_init(void);
void agreements_progress(struct ft_comm_state *state);
