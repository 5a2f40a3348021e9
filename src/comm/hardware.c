#include "comm/hardware.h"

#include "base/dynamic_library.h"
#include "comm/calls.h"
#include "core/info.h"

#include <dlfcn.h>
#include <errno.h>
#include <hwloc.h>
#include <string.h>

static const struct {
    const char *name;
    hwloc_obj_type_t type;
} levels[HARDWARE_LEVELS] = {
    {"hwloc://Package", HWLOC_OBJ_PACKAGE},   {"hwloc://Die", HWLOC_OBJ_DIE},
    {"hwloc://NUMANode", HWLOC_OBJ_NUMANODE}, {"hwloc://L3Cache", HWLOC_OBJ_L3CACHE},
    {"hwloc://L2Cache", HWLOC_OBJ_L2CACHE},   {"hwloc://L1Cache", HWLOC_OBJ_L1CACHE},
    {"hwloc://Core", HWLOC_OBJ_CORE},         {"hwloc://PU", HWLOC_OBJ_PU},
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
    __typeof__(hwloc_bitmap_isincluded) *bitmap_isincluded;
} hwloc;

/* Loading it takes longer than all of MPI_Init, so only the calls that need it do. */
static int load_hwloc(void)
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
        {"hwloc_bitmap_isincluded", &hwloc.bitmap_isincluded},
    };
    if (library_load("libhwloc.so.15", symbols, COUNT_OF(symbols)))
        return 0;
    return fail(WEFT_ERR_OTHER, "%s; install hwloc 2 (libhwloc15 on Debian)", dlerror());
}

const char *hardware_level_name(int level)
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
    TRY(load_hwloc());
    hwloc_topology_t topology;
    if (hwloc.topology_init(&topology))
        return fail_no_memory("the host's topology");
    hwloc_cpuset_t cpus = hwloc.bitmap_alloc();
    int error = cpus ? locate(topology, cpus, places) : fail_no_memory("the host's topology");
    hwloc.bitmap_free(cpus);
    hwloc.topology_destroy(topology);
    return error;
}

int weft_get_hw_resource_info(struct info **hw_info)
{
    int places[HARDWARE_LEVELS];
    TRY(hardware_locate(places));
    TRY(info_create(hw_info));
    int error = 0;
    for (int level = 0; level < HARDWARE_LEVELS && !error; level++)
        if (places[level] != HARDWARE_ABSENT)
            error = info_set_flag(*hw_info, levels[level].name, places[level] >= 0);
    return info_finish(hw_info, error);
}
