/* What a member of a collective says about a block of its data, and comparing two such notes. */
#pragma once

#include "coll/collective.h"
#include "tools/check/postmark.h"

struct note {
    const struct sender_info *sender_info; /* NULL if there is nothing to compare */
    enum collective_kind kind;
    int64_t bytes;
};

/* As it travels. */
struct sent_note {
    uint32_t sender_info, kind;
    int64_t bytes;
};

static inline struct note note_of(struct site *site, enum collective_kind kind, struct span block)
{
    struct note note = {.kind = kind};
    if (LIKELY(!__builtin_mul_overflow(block.count, block.type->size, &note.bytes)))
        note.sender_info = postmark_for(site, block.type, false);
    return note;
}

/* With sessions alone a rank may have exited, and some networks would try to reach it for ever. So
 * a note then opens no connection. */
bool note_may_go_to(int process);

/* Makes sure that the peer can read the note. */
int note_prepare(struct weft_peer *peer, const struct note *note, struct sent_note *sent);
struct note note_read(int process, const struct sent_note *sent);

/* Reports it if what the process gives is not what this one expects. */
void notes_compare(int process, const struct note *given, const struct note *expected);
