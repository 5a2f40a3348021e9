/* The exporter's side of accelerator/ipc.h. */
#include "accelerator/ipc.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "progress/progress.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_EXPORTS = 1024,
    TIME_BETWEEN_SWEEPS = 20 * MILLISECOND,
    /* Evicting what was used more recently would have importers open handles again and again. */
    IDLE_BEFORE_EVICTION = 1 * SECOND,
};

struct ipc_export {
    struct list link;
    const struct device *device;
    struct allocation allocation;
    char handle[IPC_HANDLE_SIZE];
    int users;
    int64_t last_use;
    int *importers, importer_count;
};

void (*ipc_send_recall)(int process, uint64_t allocation_id);

static struct list exports = LIST_EMPTY(exports); /* the longest unused first */
static size_t export_count, exported_bytes;
static int64_t next_sweep;

static struct ipc_export *export_of(struct list *link)
{
    return CONTAINER_OF(link, struct ipc_export, link);
}

static void recall(struct ipc_export *export)
{
    for (int index = 0; index < export->importer_count; index++)
        ipc_send_recall(export->importers[index], export->allocation.id);
    list_remove(&export->link);
    export_count--;
    exported_bytes -= export->allocation.size;
    free(export->importers);
    free(export);
}

static void recall_freed(void)
{
    int64_t now = clock_now();
    if (now < next_sweep)
        return;
    next_sweep = now + TIME_BETWEEN_SWEEPS;
    LIST_FOR_EACH_SAFE (link, &exports)
        if (export_of(link)->users == 0 && allocation_is_freed(&export_of(link)->allocation))
            recall(export_of(link));
}

static bool has_room(size_t size)
{
    return export_count < MOST_EXPORTS && exported_bytes + size <= (size_t)parameters.gpu_ipc_limit;
}

static bool make_room(size_t size, int64_t now)
{
    LIST_FOR_EACH_SAFE (link, &exports) {
        struct ipc_export *export = export_of(link);
        if (has_room(size) || now - export->last_use < IDLE_BEFORE_EVICTION)
            break;
        if (export->users == 0)
            recall(export);
    }
    return has_room(size);
}

static struct ipc_export *find(uint64_t allocation_id)
{
    for (struct list *link = exports.previous; link != &exports; link = link->previous)
        if (export_of(link)->allocation.id == allocation_id)
            return export_of(link);
    return NULL;
}

/* A new allocation may have the place of an old one, whose mappings must go first. */
static struct ipc_export *create(const struct device *device, const struct allocation *allocation,
                                 bool is_limited, int64_t now)
{
    LIST_FOR_EACH_SAFE (link, &exports) {
        const struct allocation *old = &export_of(link)->allocation;
        if (export_of(link)->users == 0 && old->start < allocation->start + allocation->size &&
            allocation->start < old->start + old->size)
            recall(export_of(link));
    }
    if (is_limited && !make_room(allocation->size, now))
        return NULL;
    struct ipc_export *export = calloc(1, sizeof *export);
    if (!export || driver->get_handle(allocation->context, allocation->start, export->handle)) {
        free(export);
        return NULL;
    }
    progress_housekeeping = recall_freed;
    export->device = device;
    export->allocation = *allocation;
    list_append(&exports, &export->link);
    export_count++;
    exported_bytes += allocation->size;
    return export;
}

static bool add_importer(struct ipc_export *export, int process)
{
    for (int index = 0; index < export->importer_count; index++)
        if (export->importers[index] == process)
            return true;
    int *larger =
        reallocarray(export->importers, (size_t) export->importer_count + 1, sizeof *larger);
    if (!larger)
        return false;
    export->importers = larger;
    export->importers[export->importer_count++] = process;
    return true;
}

static bool find_allocation(const void *start, size_t size, struct allocation *allocation)
{
    uintptr_t address = address_without_tag(start);
    return parameters.gpu_ipc && !is_mixed(start) && driver->query(address, allocation) == 0 &&
           allocation->has_handle && address - allocation->start + size <= allocation->size;
}

bool ipc_can_export(const void *start, size_t size)
{
    struct allocation allocation;
    return find_allocation(start, size, &allocation) &&
           allocation.size <= (size_t)parameters.gpu_ipc_limit;
}

static bool begin(const void *start, size_t size, int process, bool is_limited,
                  struct ipc_range *range, struct ipc_export **result)
{
    vci_upgrade();
    struct allocation allocation;
    int64_t now = clock_now();
    recall_freed();
    if (!find_allocation(start, size, &allocation))
        return false;
    struct ipc_export *export = find(allocation.id);
    export = export ? export : create(device_of(start), &allocation, is_limited, now);
    if (!export || !add_importer(export, process))
        return false;
    export->users++;
    export->last_use = now;
    list_remove(&export->link);
    list_append(&exports, &export->link);
    *range = (struct ipc_range){allocation.id,
                                address_without_tag(start) - allocation.start,
                                size,
                                {0},
                                device_of(start)->identity};
    memcpy(range->handle, export->handle, sizeof range->handle);
    *result = export;
    return true;
}

bool ipc_export_begin(const void *start, size_t size, int process, struct ipc_range *range,
                      struct ipc_export **export)
{
    return begin(start, size, process, true, range, export);
}

bool ipc_export_staging(const void *start, size_t size, int process, struct ipc_range *range,
                        struct ipc_export **export)
{
    return begin(start, size, process, false, range, export);
}

void ipc_export_end(struct ipc_export *export)
{
    vci_upgrade();
    export->users--;
}

void ipc_forget_exports(const struct device *device)
{
    LIST_FOR_EACH_SAFE (link, &exports)
        if (export_of(link)->device == device && export_of(link)->users == 0)
            recall(export_of(link));
}
