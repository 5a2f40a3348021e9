/* The MPI calls on an open file as a whole: its size, hints, modes and flushing. */
#include "coll/coll.h"
#include "comm/calls.h"
#include "io/aggregators.h"
#include "io/calls.h"
#include "io/disk.h"
#include "io/nfs.h"
#include "io/nonblocking.h"
#include "io/worker.h"
#include "objects/memory_kinds.h"
#include "progress/global_lock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_LIMIT = 1024 * MIB };

int file_take_hints(struct file *file, const struct info *info)
{
    struct file_hints *hints = &file->hints;
    assert(list_is_empty(&file->pending_calls));
    memory_kinds_take_assertion(file->comm, info);
    struct file_hints old = *hints;
    hints->aggregate = info_get_flag(info, "collective_buffering", hints->aggregate);
    int64_t buffer_size = info_get_number(info, "cb_buffer_size", 0);
    if (buffer_size > 0)
        hints->buffer_size = MIN(buffer_size, BUFFER_LIMIT);
    int64_t aggregators = info_get_number(info, "cb_nodes", 0);
    if (aggregators > 0)
        hints->aggregators = (int)MIN(aggregators, file->comm->size);
    int64_t unit = info_get_number(info, "striping_unit", 0);
    if (unit > 0 && unit <= BUFFER_LIMIT)
        hints->striping_unit = unit;
    int64_t factor = info_get_number(info, "striping_factor", 0);
    if (factor > 0 && factor <= INT32_MAX)
        hints->striping_factor = factor;
    int error = weft_bcast(hints, sizeof *hints, datatype_predefined(WEFT_BYTE), 0, file->comm);
    /* Choosing them takes time for every rank, and HDF5 sets a view for each access. */
    if (hints->aggregators != old.aggregators || hints->striping_factor != old.striping_factor) {
        free(file->aggregators.ranks);
        file->aggregators.ranks = NULL;
    }
    return error;
}

int weft_file_set_info(struct file *fh, struct info *info)
{
    file_wait_collectives(fh);
    return file_take_hints(fh, info);
}

static int describe(struct file *file, struct info *info)
{
    TRY(file_find_aggregators(file));
    TRY(info_set_flag(info, "collective_buffering", file->hints.aggregate));
    TRY(info_set_number(info, "cb_buffer_size", io_domain_size(&file->hints)));
    TRY(info_set_number(info, "cb_nodes", file->aggregators.count));
    if (file->hints.striping_unit > 0)
        TRY(info_set_number(info, "striping_unit", file->hints.striping_unit));
    if (file->hints.striping_factor > 0)
        TRY(info_set_number(info, "striping_factor", file->hints.striping_factor));
    TRY(memory_kinds_describe(info, file->comm));
    /* The shortest limit that any ABI has for a value. */
    enum { VALUE_LIMIT = 255 };
    return strlen(file->name) <= VALUE_LIMIT ? info_set(info, "filename", file->name) : 0;
}

int weft_file_get_info(struct file *fh, struct info **info_used)
{
    TRY(info_create(info_used));
    return info_finish(info_used, describe(fh, *info_used));
}

int weft_file_get_group(struct file *fh, struct group **group)
{
    *group = group_retain(fh->comm->group);
    return 0;
}

int weft_file_get_amode(struct file *fh, int *amode)
{
    *amode = fh->amode;
    return 0;
}

/* Collective. Atomic mode rests on locks, which must keep all of the file's ranks apart. */
static int require_shared_locks(struct file *file)
{
    struct comm *host;
    TRY(weft_comm_split_type(file->comm, WEFT_COMM_TYPE_SHARED, 0, NULL, &host));
    bool spans_hosts = host->size < file->comm->size;
    comm_release(host);
    int error = 0;
    if (spans_hosts && mount_has_local_locks(file->device))
        error = fail(WEFT_ERR_UNSUPPORTED_OPERATION,
                     "atomic mode needs locks that hold between hosts, and \"%.200s\" is on a "
                     "mount with nolock, local_lock or localflock; use another file system",
                     file->name);
    return file_agree(file->comm, error);
}

int weft_file_set_atomicity(struct file *fh, bool flag)
{
    file_wait_all(fh);
    TRY(file_require_same(fh->comm, flag, "flag"));
    if (flag && !fh->atomic && !(fh->amode & WEFT_MODE_RDONLY))
        TRY(require_shared_locks(fh));
    fh->atomic = flag;
    return 0;
}

int weft_file_get_atomicity(struct file *fh, bool *flag)
{
    *flag = fh->atomic;
    return 0;
}

int weft_file_get_size(struct file *fh, int64_t *size)
{
    io_worker_wait(fh);
    global_unlock();
    int error = disk_size(fh, size);
    global_lock();
    return error;
}

static int change_size(struct file *file, int64_t size, bool reserve)
{
    file_wait_all(file);
    /* This also waits for every rank's earlier accesses. */
    TRY(file_require_same(file->comm, size, "size"));
    if (size < 0)
        return fail(WEFT_ERR_ARG, "size is %" PRId64 "; it must not be negative", size);
    TRY(file_require_writable(file));
    TRY(file_require_random_access(file));
    int error = 0;
    if (file->comm->rank == 0) {
        global_unlock();
        error = disk_resize(file, size, reserve);
        global_lock();
    }
    return file_agree(file->comm, error);
}

int weft_file_set_size(struct file *fh, int64_t size)
{
    return change_size(fh, size, false);
}

int weft_file_preallocate(struct file *fh, int64_t size)
{
    return change_size(fh, size, true);
}

int weft_file_sync(struct file *fh)
{
    file_wait_all(fh);
    int error = file_require_no_split(fh);
    global_unlock();
    if (!error)
        error = disk_flush(fh);
    global_lock();
    return file_agree(fh->comm, error);
}
