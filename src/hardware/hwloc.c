#include "hardware/hwloc.h"

#include "base/dynamic_library.h"
#include "base/error.h"

#include <dlfcn.h>
#include <errno.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    hwloc_obj_type_t type;
} levels[HARDWARE_LEVELS] = {
    [HARDWARE_PACKAGE] = {"hwloc://Package", HWLOC_OBJ_PACKAGE},
    [HARDWARE_DIE] = {"hwloc://Die", HWLOC_OBJ_DIE},
    [HARDWARE_NUMA_NODE] = {"hwloc://NUMANode", HWLOC_OBJ_NUMANODE},
    [HARDWARE_L3_CACHE] = {"hwloc://L3Cache", HWLOC_OBJ_L3CACHE},
    [HARDWARE_L2_CACHE] = {"hwloc://L2Cache", HWLOC_OBJ_L2CACHE},
    [HARDWARE_L1_CACHE] = {"hwloc://L1Cache", HWLOC_OBJ_L1CACHE},
    [HARDWARE_CORE] = {"hwloc://Core", HWLOC_OBJ_CORE},
    [HARDWARE_THREAD] = {"hwloc://PU", HWLOC_OBJ_PU},
};

static struct {
    __typeof__(hwloc_topology_init) *topology_init;
    __typeof__(hwloc_topology_set_flags) *topology_set_flags;
    __typeof__(hwloc_topology_load) *topology_load;
    __typeof__(hwloc_topology_destroy) *topology_destroy;
    __typeof__(hwloc_get_cpubind) *get_cpubind;
    __typeof__(hwloc_get_type_depth) *get_type_depth;
    __typeof__(hwloc_get_obj_by_depth) *get_obj_by_depth;
    __typeof__(hwloc_bitmap_alloc) *bitmap_alloc;
    __typeof__(hwloc_bitmap_free) *bitmap_free;
    __typeof__(hwloc_bitmap_set) *bitmap_set;
    __typeof__(hwloc_bitmap_andnot) *bitmap_andnot;
    __typeof__(hwloc_bitmap_and) *bitmap_and;
    __typeof__(hwloc_bitmap_iszero) *bitmap_iszero;
    __typeof__(hwloc_bitmap_next) *bitmap_next;
    __typeof__(hwloc_bitmap_isincluded) *bitmap_isincluded;
} hwloc;

static bool load_hwloc(void)
{
    static const struct library_symbol symbols[] = {
        {"hwloc_topology_init", &hwloc.topology_init},
        {"hwloc_topology_set_flags", &hwloc.topology_set_flags},
        {"hwloc_topology_load", &hwloc.topology_load},
        {"hwloc_topology_destroy", &hwloc.topology_destroy},
        {"hwloc_get_cpubind", &hwloc.get_cpubind},
        {"hwloc_get_type_depth", &hwloc.get_type_depth},
        {"hwloc_get_obj_by_depth", &hwloc.get_obj_by_depth},
        {"hwloc_bitmap_alloc", &hwloc.bitmap_alloc},
        {"hwloc_bitmap_free", &hwloc.bitmap_free},
        {"hwloc_bitmap_set", &hwloc.bitmap_set},
        {"hwloc_bitmap_andnot", &hwloc.bitmap_andnot},
        {"hwloc_bitmap_and", &hwloc.bitmap_and},
        {"hwloc_bitmap_iszero", &hwloc.bitmap_iszero},
        {"hwloc_bitmap_next", &hwloc.bitmap_next},
        {"hwloc_bitmap_isincluded", &hwloc.bitmap_isincluded},
    };
    return library_load("libhwloc.so.15", symbols, COUNT_OF(symbols));
}

const char *hardware_level_name(enum hardware_level level)
{
    return levels[level].name;
}

static int place_at(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_const_cpuset_t cpus)
{
    int depth = hwloc.get_type_depth(topology, type);
    hwloc_obj_t resource = hwloc.get_obj_by_depth(topology, depth, 0);
    if (!resource)
        return HARDWARE_ABSENT;
    while (resource && !hwloc.bitmap_isincluded(cpus, resource->cpuset))
        resource = resource->next_cousin;
    return resource ? (int)resource->logical_index : HARDWARE_SEVERAL;
}

static int locate(hwloc_topology_t topology, hwloc_cpuset_t cpus, int places[HARDWARE_LEVELS])
{
    /* With the whole host in view, processes in different cgroups number its parts alike. */
    if (hwloc.topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) ||
        hwloc.topology_load(topology) || hwloc.get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD))
        return fail(WEFT_ERR_OTHER, "hwloc cannot tell where this process runs (%s); try `lstopo`",
                    strerror(errno));
    for (int level = 0; level < HARDWARE_LEVELS; level++)
        places[level] = place_at(topology, levels[level].type, cpus);
    return 0;
}

int hardware_locate(int places[HARDWARE_LEVELS])
{
    if (!load_hwloc())
        return fail(WEFT_ERR_OTHER, "%s; install hwloc 2 (libhwloc15 on Debian)", dlerror());
    hwloc_topology_t topology;
    if (hwloc.topology_init(&topology))
        return fail_no_memory("the host's topology");
    hwloc_cpuset_t cpus = hwloc.bitmap_alloc();
    int error = cpus ? locate(topology, cpus, places) : fail_no_memory("the host's topology");
    hwloc.bitmap_free(cpus);
    hwloc.topology_destroy(topology);
    return error;
}

/* The plugins find devices, slowly, and binding needs none. */
static bool init_without_plugins(hwloc_topology_t *topology)
{
    static const char variable[] = "HWLOC_PLUGINS_PATH";
    bool borrowed = !getenv(variable) && setenv(variable, "", 0) == 0;
    bool ready = hwloc.topology_init(topology) == 0;
    if (borrowed)
        unsetenv(variable);
    return ready;
}

/* NULL if memory is short. */
static hwloc_bitmap_t bitmap_from_mask(const struct cpu_mask *mask)
{
    hwloc_bitmap_t bitmap = hwloc.bitmap_alloc();
    for (int cpu = -1; bitmap && (cpu = cpu_mask_next(mask, cpu)) >= 0;)
        if (hwloc.bitmap_set(bitmap, cpu) != 0) {
            hwloc.bitmap_free(bitmap);
            return NULL;
        }
    return bitmap;
}

static void add_bitmap_to_mask(struct cpu_mask *mask, hwloc_const_bitmap_t bitmap)
{
    for (int cpu = -1; (cpu = hwloc.bitmap_next(bitmap, cpu)) >= 0;)
        cpu_mask_add(mask, cpu);
}

/* Each CPU goes to the first resource that has it, as several NUMA nodes may share CPUs. */
static int partition(hwloc_topology_t topology, hwloc_obj_type_t type,
                     const struct cpu_mask *allowed, struct cpu_mask *parts)
{
    hwloc_bitmap_t left = bitmap_from_mask(allowed), part = hwloc.bitmap_alloc();
    int depth = hwloc.get_type_depth(topology, type), count = 0;
    hwloc_obj_t resource = hwloc.get_obj_by_depth(topology, depth, 0);
    for (; left && part && resource; resource = resource->next_cousin) {
        if (hwloc.bitmap_and(part, left, resource->cpuset) != 0 ||
            hwloc.bitmap_andnot(left, left, part) != 0)
            break;
        if (!hwloc.bitmap_iszero(part))
            add_bitmap_to_mask(&parts[count++], part);
    }
    hwloc.bitmap_free(part);
    hwloc.bitmap_free(left);
    return resource ? 0 : count;
}

int hardware_partition(enum hardware_level level, const struct cpu_mask *allowed,
                       struct cpu_mask *parts)
{
    hwloc_topology_t topology;
    if (!load_hwloc() || !init_without_plugins(&topology))
        return 0;
    int count = 0;
    if (hwloc.topology_load(topology) == 0)
        count = partition(topology, levels[level].type, allowed, parts);
    hwloc.topology_destroy(topology);
    return count;
}
