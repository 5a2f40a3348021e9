/* The collectives that can run on a board (coll/board.h), with no messages and no plan. */
#pragma once

#include "coll/board.h"
#include "coll/collective.h"

enum { NOT_SHARED = -1, ANY_CAPACITY = 8 * KIB };

/* The capacity that a board needs for the call, or NOT_SHARED. It is equal on all members, and at
 * most ANY_CAPACITY, with which longer data goes through in pieces. */
int64_t shared_need(const struct collective *call, int members);

int shared_run(struct board *board, const struct collective *call);

/* Whether a call that the board has the capacity for can also run in the background. */
bool shared_can_start(const struct board *board, const struct collective *call);
int shared_start(struct board *board, const struct collective *call, struct comm *comm,
                 struct request **request);

/* Waits for the collectives that were started. */
void shared_drain(struct board *board);
