/* The importer's side of accelerator/ipc.h. */
#include "accelerator/ipc.h"

#include "base/counter.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parameter.h"
#include "progress/progress.h"

#include <stdlib.h>
#include <string.h>

struct ipc_mapping {
    struct list link;
    struct device *device; /* NULL once that is forgotten */
    int process;
    uint64_t allocation_id;
    char handle[IPC_HANDLE_SIZE]; /* another job's process may come to have the same number */
    uintptr_t start;
    int users;
    bool is_recalled;
};

static struct list mappings = LIST_EMPTY(mappings); /* the longest unused first */

static struct ipc_mapping *mapping_of(struct list *link)
{
    return CONTAINER_OF(link, struct ipc_mapping, link);
}

static void unmap(struct ipc_mapping *mapping)
{
    list_remove(&mapping->link);
    if (mapping->device) {
        void *context = mapping->device->context;
        struct allocation probe = mapping->device->probe;
        vci_set needs = vci_pause();
        if (!allocation_is_freed(&probe))
            driver->close_handle(context, mapping->start);
        vci_resume(needs);
    }
    free(mapping);
}

static enum task_outcome close_recalled(struct task *task)
{
    (void)task;
    LIST_FOR_EACH (link, &mappings) {
        if (mapping_of(link)->is_recalled && mapping_of(link)->users == 0) {
            unmap(mapping_of(link));
            return TASK_ADVANCED;
        }
    }
    return TASK_FINISHED;
}

/* It lets go of the lock, as one that calls the program does. */
static struct task close_task = {.run = close_recalled, .calls_program = true};

static void recall(struct ipc_mapping *mapping)
{
    mapping->is_recalled = true;
    progress_defer(&close_task);
}

void ipc_recall(int process, uint64_t allocation_id)
{
    LIST_FOR_EACH (link, &mappings)
        if (mapping_of(link)->process == process &&
            mapping_of(link)->allocation_id == allocation_id)
            recall(mapping_of(link));
}

void ipc_recall_all(int process)
{
    LIST_FOR_EACH (link, &mappings)
        if (mapping_of(link)->process == process)
            recall(mapping_of(link));
}

static struct ipc_mapping *find(const struct device *device, int process,
                                const struct ipc_range *range)
{
    for (struct list *link = mappings.previous; link != &mappings; link = link->previous) {
        struct ipc_mapping *mapping = mapping_of(link);
        if (mapping->allocation_id == range->allocation_id && mapping->process == process &&
            mapping->device == device &&
            memcmp(mapping->handle, range->handle, IPC_HANDLE_SIZE) == 0)
            return mapping;
    }
    return NULL;
}

/* A mapping of memory that has been freed may be in the way, so the next try has none. */
static void note_refusal(int process, int error)
{
    static bool has_said;
    char detail[ERROR_DETAIL_SIZE];
    error_detail(error, detail);
    if (parameters.verbose && !has_said)
        log_line("staging GPU data on the host, as %.*s", (int)strcspn(detail, ";"), detail);
    has_said = true;
    ipc_recall_all(process);
}

static struct ipc_mapping *map(struct device *device, int process, const struct ipc_range *range)
{
    struct ipc_mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return NULL;
    *mapping = (struct ipc_mapping){
        .device = device, .process = process, .allocation_id = range->allocation_id};
    memcpy(mapping->handle, range->handle, IPC_HANDLE_SIZE);
    int error = driver->open_handle(device->context, range->handle, &mapping->start);
    if (error) {
        free(mapping);
        note_refusal(process, error);
        return NULL;
    }
    counters.gpu_handles_opened++;
    list_append(&mappings, &mapping->link);
    return mapping;
}

void *ipc_mapping_begin(struct device *device, int process, const struct ipc_range *range,
                        struct ipc_mapping **result)
{
    vci_upgrade();
    struct ipc_mapping *mapping = find(device, process, range);
    if (!parameters.gpu_ipc || (!mapping && !(mapping = map(device, process, range))))
        return NULL;
    mapping->users++;
    mapping->is_recalled = false;
    list_remove(&mapping->link);
    list_append(&mappings, &mapping->link);
    *result = mapping;
    return address_with_tag(mapping->start + range->offset, device->index, false);
}

void ipc_mapping_end(struct ipc_mapping *mapping)
{
    vci_upgrade();
    if (--mapping->users == 0 && mapping->is_recalled)
        progress_defer(&close_task);
}

void ipc_forget_mappings(const struct device *device)
{
    LIST_FOR_EACH (link, &mappings) {
        if (mapping_of(link)->device == device) {
            mapping_of(link)->device = NULL;
            recall(mapping_of(link));
        }
    }
}
