/* Asks the cost model (tuning/choice.h) on behalf of a communicator, and remembers its latest
 * answers. */
#pragma once

#include "coll/plan.h"
#include "tuning/choice.h"

enum { SELECTOR_ANSWERS = 16 };

struct coll_selector {
    struct cost_shape shape;
    bool any_order;  /* the program lets commutative ops leave the fixed tree */
    bool on_devices; /* all are on one host, and move long data from device to device */
    struct selector_answer {
        int members;
        struct coll_query query;
        struct coll_choice choice;
    } answers[SELECTOR_ANSWERS];
};

/* All members must give the same machine. Without a host map, each rank has a host of its own,
 * unless they are all `on_one_host`. */
void coll_selector_init(struct coll_selector *selector, int ranks, bool on_one_host,
                        const struct coll_host_map *host_map, struct cost_machine machine);

/* The team is the whole communicator or lies on one host. Without a selector the
 * answer depends on its size alone. */
struct coll_choice coll_select(const struct team *team, struct coll_query query);

static inline struct coll_query query_for(enum coll_family family, int64_t bytes)
{
    return (struct coll_query){.family = family, .size_class = size_class_of(bytes)};
}

struct coll_query query_for_reduction(enum coll_family family, const struct plan *plan,
                                      const struct team *team, struct span input);
