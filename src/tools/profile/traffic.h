/* Counts who sends what to whom, as the program's arguments say, whichever algorithm moves it. */
#pragma once

#include "datatype/datatype.h"
#include "io/file.h"
#include "objects/comm.h"
#include "p2p/request/request.h"
#include "tools/profile/call_timer.h"

enum traffic_direction {
    TO_ONE,        /* `rank`; nothing is sent unless that is one */
    FROM_ONE,      /* a one-sided read from `rank` */
    TO_ROOT,       /* as TO_ONE, but not from the root itself */
    FROM_ROOT,     /* to all others, if `rank` names this process as the root */
    TO_ALL,        /* others */
    TO_NEIGHBOURS, /* in the topology */
    TO_NOBODY,     /* no one rank in particular, as in an allreduce */
};

/* What a call that has succeeded sends. An array has an element for each destination, and takes the
 * place of the single value. With no type, nothing is sent. */
struct call_traffic {
    enum traffic_direction direction;
    const struct comm *comm;
    int rank;
    bool is_one_sided;
    int64_t count;
    const int64_t *counts;
    const struct datatype *type;
    struct datatype *const *types;
    const struct request *persistent; /* if set, it is sent whenever this request is started */
};

int traffic_start(void);

void traffic_count(struct timed_call *call, const struct call_traffic *traffic);
void traffic_count_starts(struct timed_call *call, struct request *const *requests, int count);
