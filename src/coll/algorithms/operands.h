/* The two ways in which reductions keep operands in scratch memory. */
#pragma once

#include "coll/plan.h"

/* The result for a growing subtree. It moves between two scratch buffers so that it is never
 * written over a left operand, which a user's op cannot do. */
struct partial {
    struct span value, rooms[2];
    int room_count;
    int place; /* which room holds the value, or -1 while it is still the input */
};

static inline struct partial partial_create(struct span input)
{
    return (struct partial){.value = input, .place = -1};
}

static inline struct span partial_room(struct plan *plan, struct partial *partial, int room)
{
    while (partial->room_count <= room)
        partial->rooms[partial->room_count++] = plan_like(plan, partial->value);
    return partial->rooms[room];
}

/* Where the next operand is to be received. */
static inline struct span partial_inbox(struct plan *plan, struct partial *partial)
{
    return partial_room(plan, partial, partial->place == 0);
}

/* Joins what is in the inbox, which stays intact if it is the left operand. The result goes to
 * `output` if that is given. */
static inline void partial_join(struct plan *plan, struct partial *partial, bool inbox_is_left,
                                const struct span *output)
{
    struct span own = partial->value, other = partial_inbox(plan, partial);
    int inbox = partial->place == 0;
    partial->place = inbox_is_left ? !inbox : inbox;
    partial->value = output ? *output : partial_room(plan, partial, partial->place);
    plan_reduce(plan, inbox_is_left ? other : own, inbox_is_left ? own : other, partial->value);
}

/* One piece of every member's data, side by side in scratch memory. */
struct column {
    struct span first;
    size_t spacing;
};

static inline struct column column_create(struct plan *plan, struct span piece, int members)
{
    size_t used = plan->scratch_size;
    struct column column = {plan_like(plan, piece), 0};
    column.spacing = plan->scratch_size - used;
    plan_bytes(plan, (int64_t)column.spacing * (members - 1));
    return column;
}

static inline struct span column_at(const struct column *column, int member)
{
    struct span piece = column->first;
    piece.address += column->spacing * (size_t)member;
    return piece;
}
