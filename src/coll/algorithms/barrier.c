#include "base/parameter.h"
#include "coll/algorithms/algorithms.h"

static void disseminate(struct plan *plan, const struct team *team)
{
    for (int distance = 1; distance < team->size; distance *= 2) {
        plan_send(plan, team, team_wrap(team, team->rank + distance), span_empty());
        plan_receive(plan, team, team_wrap(team, team->rank - distance), span_empty());
        plan_wait(plan);
    }
}

void plan_fan_in(struct plan *plan, const struct team *team)
{
    for (int distance = binomial_reach(team); distance > 0; distance /= 2)
        plan_receive(plan, team, team->rank + distance, span_empty());
    plan_wait(plan);
    if (team->rank > 0)
        plan_send(plan, team, binomial_parent(team), span_empty());
    plan_wait(plan);
}

static void by_hosts(struct plan *plan, const struct team *team)
{
    struct levels levels = levels_by_host(team, 0);
    plan_fan_in(plan, &levels.group);
    if (levels.leads)
        disseminate(plan, &levels.leaders);
    plan_fan_out(plan, &levels.group, span_empty());
}

void plan_barrier(struct plan *plan, const struct team *team)
{
    if (parameters.coll_barrier == BARRIER_TREE) {
        plan_fan_in(plan, team);
        plan_fan_out(plan, team, span_empty());
    } else if (team->placement && parameters.coll_barrier != BARRIER_DISSEMINATION) {
        by_hosts(plan, team);
    } else {
        disseminate(plan, team);
    }
}
