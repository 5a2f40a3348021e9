/* Making an intercommunicator from two groups. Each group calls bridge_begin, the two leaders swap
 * their lists of members by whatever means they have, and each group calls bridge_finish. */
#pragma once

#include "core/comm.h"
#include "transport/transport.h"

/* Means the same in every process, so it can be sent as it is. */
struct bridge_member {
    struct weft_name name;
    struct context_id context;
    struct context_id local_context; /* for the intercommunicator's `local` */
};

struct bridge {
    struct comm *local, *inter;
    struct bridge_member *members;        /* of the local group */
    struct bridge_member *remote_members; /* the leader fills these; see bridge_expect */
    int remote_size;
};

/* Collective over `local`. After success, bridge_finish must follow. */
int bridge_begin(struct bridge *bridge, struct comm *local, struct errhandler *errhandler);

/* Checks a size that the other side has sent, and makes room for its members. */
int bridge_expect(struct bridge *bridge, int64_t remote_size);

/* Collective over the local group. Shares the leader's remote members, or its error, which then
 * becomes everybody's. By now each process must know the remote ones (see process_add). */
int bridge_finish(struct bridge *bridge, int leader, int leader_error, struct comm **inter);
