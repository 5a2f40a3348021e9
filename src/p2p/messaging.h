/* The state of point-to-point messaging, of which each VCI has one (progress/vci.h). The rest is in
 * the VCI's peers and in the contexts of its communicators. */
#pragma once

#include "base/autotuner.h"
#include "base/pool.h"
#include "objects/comm.h"
#include "progress/progress.h"

struct request_pool {
    struct pool pool;
    vci_set needs;     /* what a call on one of its requests must hold */
    struct list freed; /* by the program before they were complete, and now to be destroyed */
    struct task destroy_task;
};

struct messaging {
    OWN_CACHE_LINES struct request_pool requests;

    struct pool messages;
    int64_t stored_bytes; /* in unexpected messages, with their overhead */

    struct pool transfers;
    struct transfer **transfer_table;
    uint32_t transfer_count, transfer_capacity;
    size_t live_transfers;  /* leaving out those that were refused */
    size_t burst_transfers; /* those that were live when the latest began */
    struct pool streams, offers;
    struct autotuner storing;

    size_t required_frames; /* in backlogs, leaving out expendable ones */

    struct list grant_holders; /* see p2p/matching/credit.h */
    int64_t granted, overdrawn;
    unsigned refused_grants;

    struct list peers_on_shared_rails; /* that have not begun to leave; see p2p/peer/own_rails.h */
    size_t shared_rail_uses;           /* peers, and operations of transports that are under way */
};

extern struct messaging messaging[VCI_LIMIT];
extern vci_set messaging_in_use;

static ALWAYS_INLINE struct messaging *messaging_of(const struct comm *comm)
{
    return &messaging[comm->vci];
}

/* Readies a VCI's state, unless that is done. The caller holds the main lock. */
void messaging_start(unsigned vci);

/* From now on new communicators go on VCIs other than 0, if this process is their first member. */
void messaging_expect_threads(void);

/* For an intercommunicator and its local side. Its own group sees only the second context and the
 * remote group only the first, and both must derive the same VCI. */
int contexts_open_on_one_vci(struct context **first, struct context **second);

/* Registers the extension that gives each communicator its VCI, before any other. */
void messaging_init(void);
