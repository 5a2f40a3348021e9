#include "coll/algorithms/selector.h"

#include <string.h>

/* The model's segments suit a CPU's caches. A device takes as long to start on one as to move this
 * much. */
enum { DEVICE_SEGMENT_SIZE = 128 * MIB };

void coll_selector_init(struct coll_selector *selector, int ranks, bool on_one_host,
                        const struct coll_host_map *host_map, struct cost_machine machine)
{
    *selector = (struct coll_selector){
        .shape = cost_shape_regular(ranks, on_one_host ? 1 : ranks, false, machine)};
    if (host_map)
        selector->shape = (struct cost_shape){.ranks = ranks,
                                              .hosts = host_map->host_count,
                                              .runs = host_map->run_count,
                                              .fewest = host_map->fewest,
                                              .most = host_map->most,
                                              .subtree = host_map->subtree,
                                              .machine = machine};
}

static struct coll_choice ask_model(const struct team *team, struct coll_query query)
{
    const struct coll_selector *selector = team->selector;
    if (selector && selector->shape.ranks == team->size)
        return coll_choose(&selector->shape, query);
    struct cost_machine machine =
        selector ? selector->shape.machine : (struct cost_machine){NETWORK_RDMA, 1, true, false};
    struct cost_shape shape = cost_shape_regular(team->size, 1, false, machine);
    return coll_choose(&shape, query);
}

struct coll_choice coll_select(const struct team *team, struct coll_query query)
{
    if (team->size == 1)
        return (struct coll_choice){1, 1, 1, 0};
    if (UNLIKELY(!team->selector))
        return ask_model(team, query);
    unsigned hash = query.family + 5u * query.size_class + 3u * (unsigned)team->size;
    struct selector_answer *answer = &team->selector->answers[hash % SELECTOR_ANSWERS];
    if (UNLIKELY(answer->members != team->size ||
                 memcmp(&answer->query, &query, sizeof query) != 0))
        *answer = (struct selector_answer){team->size, query, ask_model(team, query)};
    struct coll_choice choice = answer->choice;
    if (UNLIKELY(team->selector->on_devices) && choice.segment_size > 0)
        choice.segment_size = MAX(choice.segment_size, DEVICE_SEGMENT_SIZE);
    return choice;
}

struct coll_query query_for_reduction(enum coll_family family, const struct plan *plan,
                                      const struct team *team, struct span input)
{
    struct coll_query query = query_for(family, span_bytes(input));
    query.indivisible = input.count < team->size && family != COLL_FAMILY_REDUCE_SCATTER;
    query.any_order = team->host_map && (op_is_exact(plan->op, input.type) ||
                                         (team->selector->any_order && plan->op->commutative));
    return query;
}
