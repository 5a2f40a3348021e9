/* The error message for a mismatch, which names two ranks' differing calls of one collective. */
#pragma once

#include "coll/collective.h"

enum { CALL_INFO_NAME_SIZE = 38, CALL_INFO_TEXT_SIZE = 112 };

/* One rank's call. It is sent between ranks as it is. */
struct coll_call_info {
    int32_t process;
    int32_t root;     /* negative if it is not known, or means nothing */
    uint8_t kind, op; /* the op is as collective_op_index gives it */
    char call[CALL_INFO_NAME_SIZE];
};

struct coll_mismatch {
    struct coll_call_info calls[2];
};

/* Without a `call`, the name of the blocking function of that kind is used. */
struct coll_call_info call_info_make(int process, const char *call, int kind, int root, int op);

/* The call that most likely sent this tag, which differs from that of `own`. */
struct coll_call_info call_info_from_tag(int process, int tag, struct coll_call_info own,
                                         int comm_size);

static inline bool call_infos_match(const struct coll_call_info *one,
                                    const struct coll_call_info *other)
{
    return one->kind == other->kind && one->root == other->root && one->op == other->op;
}

/* Writes "MPI_Reduce with root 2 and MPI_SUM", and returns `text`. */
const char *call_info_describe(const struct coll_call_info *info, char text[CALL_INFO_TEXT_SIZE]);

/* `site` is where this rank made its call, or NULL. `is_past` says that the call has returned. */
COLD int mismatch_error(const struct coll_mismatch *mismatch, const void *site, bool is_past);

/* For an error that no call is left to return. */
void mismatch_print(int error);
