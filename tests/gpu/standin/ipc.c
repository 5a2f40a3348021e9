/* Handles for other processes. The importer opens the exporter's memfd through /proc. Memory lasts
 * until its owner has freed it and every importer has closed it, so a stale mapping shows the old
 * contents. */
#include "standin.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HANDLE_MARK = 0x69706331, OWNER = 1 << 30 };

/* Lies in the exporter's memfd, and all its importers map it too. */
struct export
{
    _Atomic int holders; /* OWNER, and 1 for each importer */
    pid_t process;
    uintptr_t start;
    size_t size;
    off_t offset, own_offset;
};

struct handle {
    int mark;
    pid_t process;
    struct backing export;
};

static struct export *map_export(struct backing backing)
{
    void *export = mmap(NULL, sizeof(struct export), PROT_READ | PROT_WRITE, MAP_SHARED,
                        backing.descriptor, backing.offset);
    CHECK(export != MAP_FAILED);
    return export;
}

/* Says whether others still hold it. */
static bool let_go(struct range *range, int share)
{
    struct backing own = {range->backing.descriptor, range->export->own_offset};
    bool is_held = atomic_fetch_sub(&range->export->holders, share) != share;
    munmap(range->export, sizeof *range->export);
    if (!is_held)
        backing_discard(own, sizeof *range->export);
    return is_held;
}

bool export_end(struct range *range)
{
    return let_go(range, OWNER);
}

void import_end(struct range *range)
{
    if (!let_go(range, 1))
        backing_discard(range->backing, range->size);
    addresses_give(range->start);
    range_remove(range);
    totals.mappings--;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr start)
{
    CALL(NEEDS_CONTEXT);
    struct range *range = range_find(start);
    if (!range || range->kind != RANGE_DEVICE)
        return CUDA_ERROR_INVALID_VALUE;
    if (range->start != start)
        misuse("%p is not the start of its allocation", (void *)start);
    if (!range->export) {
        struct backing own = backing_create(sizeof *range->export);
        range->export = map_export(own);
        *range->export = (struct export){
            OWNER, getpid(), range->start, range->size, range->backing.offset, own.offset};
    }
    struct handle contents = {
        HANDLE_MARK, getpid(), {range->backing.descriptor, range->export->own_offset}};
    *handle = (CUipcMemHandle){{0}};
    memcpy(handle, &contents, sizeof contents);
    return CUDA_SUCCESS;
}

/* One descriptor for each exporter, which stays open. Negative if the exporter has gone. */
static int exporter_memfd(const struct handle *handle)
{
    static struct {
        pid_t process;
        int descriptor;
    } opened[256];
    size_t at = 0;
    while (opened[at].process && opened[at].process != handle->process)
        CHECK(++at < sizeof opened / sizeof *opened);
    if (!opened[at].process) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->process, handle->export.descriptor);
        opened[at].descriptor = open(path, O_RDWR | O_CLOEXEC);
        opened[at].process = handle->process;
    }
    return opened[at].descriptor;
}

/* The mapping on this device of any of the same addresses of the exporter. */
static struct range *overlapping_import(const struct export *export)
{
    for (struct range *range = range_after(0); range; range = range_after(range->start))
        if (range->kind == RANGE_IMPORTED && range->device == current_context()->device &&
            range->export->process == export->process &&
            range->export->start < export->start + export->size &&
            export->start < range->export->start + range->size)
            return range;
    return NULL;
}

static CUresult open_again(CUdeviceptr *start, struct range *known, const struct export *export)
{
    if (known->export->offset != export->offset)
        return CUDA_ERROR_ALREADY_MAPPED;
    if (known->context != current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    known->opens++;
    *start = known->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *start, CUipcMemHandle handle, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    struct handle contents;
    memcpy(&contents, &handle, sizeof contents);
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return CUDA_ERROR_INVALID_VALUE;
    if (contents.mark != HANDLE_MARK)
        misuse("the handle is not from cuIpcGetMemHandle");
    if (contents.process == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    int descriptor = exporter_memfd(&contents);
    if (descriptor < 0)
        return CUDA_ERROR_INVALID_HANDLE;

    struct export *export = map_export((struct backing){descriptor, contents.export.offset});
    if (export->holders < OWNER)
        misuse("process %d has freed the handle's memory", contents.process);
    struct range *known = overlapping_import(export);
    if (known) {
        CUresult result = open_again(start, known, export);
        munmap(export, sizeof *export);
        return result;
    }
    export->holders++;
    CHECK(*start = addresses_take(export->size));
    range_add((struct range){.start = *start,
                             .size = export->size,
                             .kind = RANGE_IMPORTED,
                             .context = current_context(),
                             .device = current_context()->device,
                             .backing = {descriptor, export->offset},
                             .export = export,
                             .opens = 1});
    totals.mappings++;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr start)
{
    CALL(NEEDS_CONTEXT);
    call_waits();
    struct range *range = range_find(start);
    if (!range || range->kind != RANGE_IMPORTED || range->start != start)
        misuse("%p is not the start of an open mapping", (void *)start);
    if (range->context != current_context())
        misuse("the mapping belongs to a context that is not current");
    if (--range->opens == 0)
        import_end(range);
    return CUDA_SUCCESS;
}
