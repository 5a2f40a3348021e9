#include "comm/hardware.h"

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

#define EACH_FUNCTION(X)                                                                           \
    X(topology_init)                                                                               \
    X(topology_set_flags)                                                                          \
    X(topology_load)                                                                               \
    X(topology_destroy)                                                                            \
    X(get_cpubind)                                                                                 \
    X(get_type_depth)                                                                              \
    X(get_obj_by_depth) X(bitmap_alloc) X(bitmap_free) X(bitmap_isincluded)

static struct {
#define MEMBER(name) __typeof__(&hwloc_##name) name;
    EACH_FUNCTION(MEMBER)
#undef MEMBER
} hwloc;

/* Loading it takes longer than all of MPI_Init, so only the calls that need it do. */
static int load_hwloc(void)
{
    static void *library;
    if (!library)
        library = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(WEFT_ERR_OTHER, "%s; install hwloc 2 (libhwloc15 on Debian)", dlerror());
#define RESOLVE(name) hwloc.name = (__typeof__(hwloc.name))dlsym(library, "hwloc_" #name);
    EACH_FUNCTION(RESOLVE)
#undef RESOLVE
    return 0;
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
