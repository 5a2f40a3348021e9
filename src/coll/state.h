/* What collectives keep for a communicator. */
#pragma once

#include "coll/team.h"
#include "core/comm.h"

struct collective_state {
    struct placement *placement; /* NULL if there is nothing to gain from it */
};

/* Makes the state on first use. */
int collective_state_get(struct comm *comm, struct collective_state **state);
