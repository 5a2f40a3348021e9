/* Two ranks' differing ideas of one collective, and the words for them. */
#pragma once

#include "coll/collective.h"

enum { SIDE_CALL_SIZE = 38, SIDE_TEXT_SIZE = 112 };

/* Travels between ranks as it is. */
struct side {
    int32_t process;
    int32_t root;     /* negative if it is not known, or means nothing */
    uint8_t kind, op; /* the op is as collective_op_index gives it */
    char call[SIDE_CALL_SIZE];
};

struct dispute {
    struct side sides[2];
};

/* Without a `call`, the blocking function of that kind stands for it. */
struct side side_make(int process, const char *call, int kind, int root, int op);

/* The likeliest side to have sent this tag, which differs from that of `own`. */
struct side side_from_tag(int process, int tag, struct side own, int comm_size);

static inline bool sides_agree(const struct side *one, const struct side *other)
{
    return one->kind == other->kind && one->root == other->root && one->op == other->op;
}

/* Writes "MPI_Reduce with root 2 and MPI_SUM", and returns `text`. */
const char *side_describe(const struct side *side, char text[SIDE_TEXT_SIZE]);

/* `site` is where this rank made its call, or NULL. `is_past` says that the call has returned. */
COLD int dispute_error(const struct dispute *dispute, const void *site, bool is_past);

/* For an error that no call is left to return. */
void dispute_print(int error);
