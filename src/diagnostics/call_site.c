#include "diagnostics/call_site.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <unistd.h>

static const char *program_path(void)
{
    static char path[PATH_MAX];
    if (!*path && readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        return "";
    return path;
}

struct code_address source_address(const void *return_address)
{
    Dl_info unused;
    struct link_map *map = NULL;
    if (!return_address || !dladdr1(return_address, &unused, (void **)&map, RTLD_DL_LINKMAP))
        return (struct code_address){"", 0};
    /* The return address may belong to the next line; the byte before it is in the call. */
    return (struct code_address){*map->l_name ? map->l_name : program_path(),
                                 (uintptr_t)return_address - 1 - map->l_addr};
}
