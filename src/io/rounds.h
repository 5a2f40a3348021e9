/* What one rank does by itself in the rounds of a two-phase access (io/aggregate.h). */
#pragma once

#include "io/disk.h"
#include "io/share.h"

/* One side of an all-to-all exchange of bytes. */
struct parcels {
    struct bytes bytes;
    int64_t *sizes, *starts; /* by rank */
};

/* The sizes that a rank announces to an aggregator. */
struct announcement {
    int64_t description, data;
};

struct rounds {
    struct access access;
    struct comm *comm;
    int64_t done, size; /* bytes of the access: before this round, and in it */
    struct share_writer writer;
    int64_t *tables; /* the memory of all arrays that have an entry for each rank */
    struct announcement *announced, *heard;
    struct parcels descriptions, data;               /* of this rank's shares */
    struct parcels others_descriptions, others_data; /* of the shares in this rank's window */
    struct share *shares;                            /* the latter; size 0 for none */
    int64_t window_offset;
    struct bytes packed;          /* holds `data`, unless the program's buffer does */
    struct bytes window, covered; /* a byte of `covered` is not 0 if a share has it */
};

/* The record starts as zeros, with its `access` and `comm`. Close it also if opening fails. */
int rounds_open(struct rounds *rounds);
void rounds_close(struct rounds *rounds);

/* The first offset that this rank has still to access, or INT64_MAX. */
int64_t rounds_next_offset(const struct rounds *rounds);

/* Divides the next bytes of the access among the windows from `offset` on. Fills in `announced`,
 * `descriptions` and, for a write, `data`. */
int rounds_cut_shares(struct rounds *rounds, int64_t offset);

/* Sizes the others' parcels by what has been `heard`. */
int rounds_make_room(struct rounds *rounds);

/* Writes `others_data` to this rank's window, or reads it from there. Lets go of the lock. */
int rounds_serve_window(struct rounds *rounds);

/* Ends a round, after a read has filled `data`. */
void rounds_advance(struct rounds *rounds);
