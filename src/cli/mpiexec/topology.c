#include "cli/mpiexec/topology.h"

#include "base/dynamic_library.h"

#include <hwloc.h>
#include <stdlib.h>

static struct {
    __typeof__(hwloc_topology_init) *init;
    __typeof__(hwloc_topology_load) *load;
    __typeof__(hwloc_topology_destroy) *destroy;
    __typeof__(hwloc_get_type_depth) *depth_of;
    __typeof__(hwloc_get_obj_by_depth) *object_at;
    __typeof__(hwloc_bitmap_isset) *contains;
} hwloc;

static const struct library_symbol symbols[] = {
    {"hwloc_topology_init", &hwloc.init},         {"hwloc_topology_load", &hwloc.load},
    {"hwloc_topology_destroy", &hwloc.destroy},   {"hwloc_get_type_depth", &hwloc.depth_of},
    {"hwloc_get_obj_by_depth", &hwloc.object_at}, {"hwloc_bitmap_isset", &hwloc.contains}};

/* The plugins find devices, slowly, and binding needs none. */
static bool init_without_plugins(hwloc_topology_t *topology)
{
    static const char variable[] = "HWLOC_PLUGINS_PATH";
    bool borrowed = !getenv(variable) && setenv(variable, "", 0) == 0;
    bool ready = hwloc.init(topology) == 0;
    if (borrowed)
        unsetenv(variable);
    return ready;
}

static void collect(struct units *units, hwloc_topology_t topology, int depth,
                    const struct cpu_mask *allowed)
{
    struct cpu_mask left = *allowed; /* several memories may be near the same CPUs */
    hwloc_obj_t object;
    for (unsigned i = 0; (object = hwloc.object_at(topology, depth, i)); i++) {
        struct cpu_mask cpus = {0};
        for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
            if (cpu_mask_has(&left, cpu) && hwloc.contains(object->cpuset, cpu)) {
                cpu_mask_add(&cpus, cpu);
                cpu_mask_remove(&left, cpu);
            }
        if (cpu_mask_count(&cpus) > 0)
            units->items[units->count++] = cpus;
    }
}

struct units topology_units(enum binding kind, const struct cpu_mask *allowed)
{
    static const hwloc_obj_type_t types[] = {[BIND_THREAD] = HWLOC_OBJ_PU,
                                             [BIND_CORE] = HWLOC_OBJ_CORE,
                                             [BIND_CACHE] = HWLOC_OBJ_L3CACHE,
                                             [BIND_NUMA] = HWLOC_OBJ_NUMANODE,
                                             [BIND_PACKAGE] = HWLOC_OBJ_PACKAGE};
    struct units units = {allocate(cpu_mask_count(allowed), sizeof *units.items), 0};
    hwloc_topology_t topology;
    if (!library_load("libhwloc.so.15", symbols, COUNT_OF(symbols)) ||
        !init_without_plugins(&topology))
        return units;
    if (hwloc.load(topology) == 0)
        collect(&units, topology, hwloc.depth_of(topology, types[kind]), allowed);
    hwloc.destroy(topology);
    return units;
}
