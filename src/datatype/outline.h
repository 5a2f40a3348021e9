/* The algebra of type maps. An outline is a type map under construction: its loop tree and its
 * bounds. Every constructor is some shifts, repetitions and concatenations of outlines. */
#pragma once

#include "datatype/datatype.h"

struct outline {
    struct loop loop;
    int64_t size, runs;
    enum block_order order;
    int64_t low, high;                  /* the bounds of the data, if `size` is not 0 */
    int64_t lower_marker, upper_marker; /* bounds that were set explicitly, which stick */
    bool has_lower_marker, has_upper_marker;
};

/* Owns the sequences of one new type, and remembers a failure so that the operations need not
 * report any. After a failure their results mean nothing. Starts zeroed. */
struct workshop {
    struct sequence *sequences;
    struct sequence *last_wrapper; /* indexed types need the same one again and again */
    bool overflowed, out_of_memory;
};

void sequences_free(struct sequence *first);

int64_t checked_add(struct workshop *shop, int64_t a, int64_t b);
int64_t checked_subtract(struct workshop *shop, int64_t a, int64_t b);
int64_t checked_multiply(struct workshop *shop, int64_t a, int64_t b);

struct outline outline_of(const struct datatype *type);
void outline_shift(struct workshop *shop, struct outline *outline, int64_t displacement);
void outline_repeat(struct workshop *shop, struct outline *outline, int64_t count, int64_t stride);

/* Replaces the markers. */
void outline_resize(struct workshop *shop, struct outline *outline, int64_t lower_bound,
                    int64_t extent);

/* Gives `type`, whose extent is set, the outline's size and loops. */
void outline_apply(struct workshop *shop, const struct outline *outline, struct datatype *type);

/* Concatenates at most `capacity` outlines. */
struct chain {
    struct workshop *shop;
    struct outline whole;
    struct sequence *parts;
    int64_t capacity;
    int64_t last_low; /* of the part before */
};

struct chain chain_begin(struct workshop *shop, int64_t capacity);
void chain_append(struct chain *chain, const struct outline *part);
struct outline chain_end(struct chain *chain);
