/* What a rank remembers of a communicator's latest collectives that went by messages. */
#pragma once

#include "coll/mismatch/report.h"

enum { HISTORY_LENGTH = 16 };

struct deed {
    const char *call; /* NULL in a slot that is unused */
    const void *site;
    uint32_t number;
    int tag, root; /* the root is negative on an intercommunicator */
    uint8_t kind, op;
    bool disputed;
};

struct history {
    struct deed deeds[HISTORY_LENGTH]; /* by number */
    struct note *notes;                /* from peers; see discord.c */
    struct dispute dispute;            /* the latest */
    uint32_t disputed_number;
    bool is_untold; /* no call has returned an error for it */
};

/* NULL unless that collective has begun, and is still remembered. */
static inline struct deed *history_find(struct history *history, uint32_t number)
{
    struct deed *deed = &history->deeds[number % HISTORY_LENGTH];
    return deed->call && deed->number == number ? deed : NULL;
}

struct deed *history_find_tag(struct history *history, int tag);

struct side deed_side(const struct deed *deed);
