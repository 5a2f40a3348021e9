/* The call sites of the program's MPI calls, and what the checker keeps for each. */
#pragma once

#include "diagnostics/call_site.h"

/* Holds no pointer, so that it can be sent to the rank that reports it. */
struct call_location {
    char call[40];
    uint64_t offset;
    char object[400]; /* with `offset`, a struct code_address */
};

enum buffer_role { BUFFER_READ, BUFFER_WRITTEN, BUFFER_EXPOSED, BUFFER_AT_TARGET, BUFFER_ROLES };

struct site_buffers {
    uintptr_t latest; /* a hash of its address, count and type */
    uint64_t longest; /* about that many bytes */
    uint64_t count;
};

/* There is one for each call in the program's code, and it is never freed. */
struct check_site {
    const char *name;
    const void *address;
    struct check_site *next;                /* in its bucket */
    struct local_sender_info *sender_infos; /* kept by sender_info.c */
    int timeouts;                           /* kept by held_send.c */
    bool is_ready_send;
    int64_t leak_count;                        /* for counting leaks by site; 0 between uses */
    uint64_t calls;                            /* for is_sampled */
    struct site_buffers buffers[BUFFER_ROLES]; /* kept by buffers.h */
    struct call_location location;
};

enum { SAMPLED_AT_FIRST = 128, SAMPLING_PERIOD = 4096 };

/* For checks that cost much more than a short message. Counts one more case at a site. */
static inline bool is_sampled(uint64_t *count)
{
    return ++*count <= SAMPLED_AT_FIRST || *count % SAMPLING_PERIOD == 0;
}

enum { SITE_BUCKET_BITS = 10 };

extern struct check_site *site_buckets[1 << SITE_BUCKET_BITS];

COLD struct check_site *site_search(struct check_site **bucket, const char *name,
                                    const void *address);

/* The site of the call that this thread is in. Without memory, one that stands for any. */
static inline struct check_site *site_here(void)
{
    const void *address = call_site_here();
    struct check_site **bucket =
        &site_buckets[(uintptr_t)address * 0x9e3779b97f4a7c15u >> (64 - SITE_BUCKET_BITS)];
    struct check_site *first = *bucket;
    if (LIKELY(first && first->address == address && first->name == current_call.name))
        return first;
    return site_search(bucket, current_call.name, address);
}
