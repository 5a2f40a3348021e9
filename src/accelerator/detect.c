#include "accelerator/detect.h"

#include "base/error.h"
#include "base/installation.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct driver *const known_drivers[] = {&cuda_driver};

const struct driver *_Atomic driver;

static void *const not_null = (void *)&not_null;
void *const *_Atomic next_library = &not_null;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *marker;

struct found_driver {
    const struct driver *driver;
    char path[PATH_MAX];
};

static int check_library(struct dl_phdr_info *library, size_t size, void *argument)
{
    (void)size;
    struct found_driver *found = argument;
    for (size_t index = 0; index < COUNT_OF(known_drivers); index++) {
        const char *name = known_drivers[index]->library;
        if (strncmp(basename(library->dlpi_name), name, strlen(name)) == 0) {
            found->driver = known_drivers[index];
            snprintf(found->path, sizeof found->path, "%s", library->dlpi_name);
            return true;
        }
    }
    return false;
}

static int search(void)
{
    struct found_driver found;
    if (!dl_iterate_phdr(check_library, &found))
        return 0;
    TRY(found.driver->load(found.path));
    driver = found.driver;
    return 0;
}

/* Without the marker, every call searches. */
static void *const *move_marker_to_end(void)
{
    static char path[PATH_MAX];
    struct link_map *map;
    if (marker)
        dlclose(marker);
    else if (*path || !installation_path("lib/weft/marker.so", path))
        return &not_null;
    marker = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return marker && dlinfo(marker, RTLD_DI_LINKMAP, &map) == 0 ? (void *const *)&map->l_next
                                                                : &not_null;
}

/* A thread that has a device buffer may be reading the marker's link. So the marker is closed only
 * if no driver was there when the link was withdrawn. */
static int search_and_mark(void)
{
    next_library = &not_null;
    TRY(search());
    if (driver)
        return 0;
    void *const *link = move_marker_to_end();
    TRY(search());
    if (!driver)
        next_library = link;
    return 0;
}

int driver_detect(void)
{
    if (driver)
        return 0;
    pthread_mutex_lock(&mutex);
    int error = !driver && driver_may_be_loaded() ? search_and_mark() : 0;
    pthread_mutex_unlock(&mutex);
    return error;
}

static bool has_node;

static void look_for_nodes(void)
{
    for (size_t index = 0; index < COUNT_OF(known_drivers); index++)
        has_node |= access(known_drivers[index]->node, F_OK) == 0;
}

bool host_may_have_device(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_nodes);
    return has_node || driver;
}
