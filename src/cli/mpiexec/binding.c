#include "cli/mpiexec/binding.h"

#include "boot/cpus.h"

static cpu_set_t allowed;
static bool crowded;

bool binding_choose(int rank_count)
{
    allowed = cpus_allowed(0);
    crowded = cpus_crowded(&allowed, rank_count);
    return true;
}

const cpu_set_t *binding_of(int local_rank)
{
    (void)local_rank;
    return NULL;
}

int binding_first_cpu(int local_rank)
{
    return crowded ? -1 : cpus_at(&allowed, local_rank);
}

bool binding_is_crowded(void)
{
    return crowded;
}

const char *binding_describe(int local_rank)
{
    (void)local_rank;
    return "unbound";
}
