#include "io/transfer.h"

#include "accelerator/host_copy.h"
#include "coll/coll.h"
#include "diagnostics/profile/file_activity.h"
#include "io/nonblocking.h"
#include "io/representation.h"
#include "io/shared_pointer.h"
#include "io/two_phase.h"
#include "op/op.h"
#include "p2p/request/request.h"
#include "progress/global_lock.h"

#include <inttypes.h>
#include <stdlib.h>

/* Gives the size of the data in the file. */
static int check_call(const struct io_call *call, int64_t *size)
{
    const struct file *file = call->file;
    if (call->writes)
        TRY(file_require_writable(file));
    else if (file->amode & WEFT_MODE_WRONLY)
        return fail(
            WEFT_ERR_ACCESS,
            "\"%s\" is open for writing only; open it with MPI_MODE_RDWR or MPI_MODE_RDONLY",
            file->name);
    if (call->positioning == AT_OFFSET || call->positioning == AT_OWN_POINTER)
        TRY(file_require_random_access(file));
    if (call->collective) {
        TRY(file_require_no_split(file));
        TRY(file->comm->closed_error); /* the call may have no message that would find that out */
    }
    TRY(representation_size(file->view.representation, call->type, call->count, size));
    if (*size % file->view.etype_size)
        return fail(WEFT_ERR_TYPE,
                    "the data has %" PRId64 " bytes and the view's etype %" PRId64
                    "; read and write whole etypes",
                    *size, file->view.etype_size);
    if (!representation_converts(file->view.representation, call->writes) &&
        *size != call->count * call->type->size)
        return fail(
            WEFT_ERR_CONVERSION,
            "\"%s\" changes the data's size but has no function to convert it; register one",
            file->view.representation->name);
    if (!call->writes && file->view.layout->size == 0)
        *size = 0;
    return 0;
}

/* The last rank learns the total, so it moves the pointer for all. */
static int place_in_order(struct file *file, int64_t size, int64_t *position)
{
    struct datatype *type = datatype_predefined(WEFT_INT64_T);
    int last = file->comm->size - 1;
    int64_t before = 0, start = 0;
    TRY(weft_exscan(&size, &before, 1, type, op_predefined(WEFT_SUM), file->comm));
    if (file->comm->rank == 0)
        before = 0;
    TRY(file_agree(file->comm, file->comm->rank == last
                                   ? shared_pointer_advance(file, before + size, &start)
                                   : 0));
    TRY(weft_bcast(&start, 1, type, last, file->comm));
    *position = start + MIN(before, INT64_MAX - start);
    return 0;
}

static int place(const struct io_call *call, int64_t size, int64_t *position)
{
    struct file *file = call->file;
    *position = file->position;
    if (call->positioning == AT_OFFSET)
        TRY(view_position(&file->view, call->offset, position));
    else if (call->positioning == AT_SHARED_POINTER)
        TRY(shared_pointer_advance(file, size, position));
    else if (call->positioning == IN_RANK_ORDER)
        TRY(place_in_order(file, size, position));
    TRY(view_check_range(&file->view, *position, size));
    if (call->positioning == AT_OWN_POINTER)
        file->position += size;
    return 0;
}

static int encode(const struct io_call *call, void *staged)
{
    struct host_copy copy;
    int error = host_copy_begin(&copy, call->buffer, call->count, call->type, true);
    if (!error)
        error = representation_encode(call->file->view.representation, copy.buffer, call->count,
                                      call->type, staged);
    KEEP_FIRST(error, host_copy_end(&copy, false));
    return error;
}

/* After a short read, the rest of the buffer keeps its data. */
static int decode(const struct io_prepared_call *prepared, int64_t *bytes)
{
    const struct io_call *call = &prepared->call;
    struct host_copy copy;
    int error = host_copy_begin(&copy, call->buffer, call->count, call->type,
                                *bytes < prepared->access.size);
    if (!error)
        error = representation_decode(call->file->view.representation, copy.buffer, call->count,
                                      call->type, prepared->staged, *bytes, bytes);
    KEEP_FIRST(error, host_copy_end(&copy, !error));
    return error;
}

/* Puts a buffer in the file's representation in place of the program's. */
static int stage(const struct io_call *call, struct io_access *access, void **staged)
{
    *staged = malloc(access->size);
    if (!*staged)
        return fail_no_memory("converting a file's data");
    access->buffer = *staged;
    access->type = datatype_predefined(WEFT_BYTE);
    return call->writes ? encode(call, *staged) : 0;
}

static int position_and_stage(struct io_prepared_call *prepared)
{
    const struct io_call *call = &prepared->call;
    struct io_access *access = &prepared->access;
    int error = check_call(call, &access->size);
    /* Before any pointer moves, so that a value that cannot be converted leaves no hole. */
    if (!error && access->size > 0 &&
        representation_converts(call->file->view.representation, call->writes))
        error = stage(call, access, &prepared->staged);
    if (error && !call->collective)
        return error;
    KEEP_FIRST(error, place(call, error ? 0 : access->size, &access->position));
    TRY(error);
    prepared->advance = call->positioning == AT_OWN_POINTER ? access->size : 0;
    return 0;
}

int file_transfer_prepare(const struct io_call *call, struct io_prepared_call *prepared)
{
    *prepared = (struct io_prepared_call){
        .call = *call,
        .access = {call->file, call->writes, .buffer = call->buffer, .type = call->type}};
    datatype_retain(call->type); /* the program may free it meanwhile */
    profile_access_begins(call->file->name);
    int error = position_and_stage(prepared);
    if (error)
        prepared->access.size = 0;
    return error;
}

int file_transfer_finish(struct io_prepared_call *prepared, int error, int64_t *bytes)
{
    const struct io_call *call = &prepared->call;
    struct file *file = call->file;
    profile_access_ends(file->name, call->writes, error ? 0 : *bytes);
    if (prepared->staged && call->writes)
        *bytes = error ? 0 : call->count * call->type->size;
    else if (prepared->staged && !error)
        error = decode(prepared, bytes);
    free(prepared->staged);
    datatype_release(call->type);
    return error;
}

void file_transfer_restore_pointer(struct io_prepared_call *prepared)
{
    struct file *file = prepared->call.file;
    if (file->position - prepared->advance == prepared->access.position)
        file->position -= prepared->advance;
    prepared->advance = 0;
}

/* Accesses in rank order do not interleave. */
bool file_transfer_may_exchange(const struct io_call *call)
{
    return call->collective && call->positioning != IN_RANK_ORDER &&
           two_phase_is_possible(call->file);
}

static int move(const struct io_prepared_call *prepared, int64_t *done)
{
    const struct io_call *call = &prepared->call;
    if (file_transfer_may_exchange(call))
        return two_phase_access(&prepared->access, done);
    if (call->collective && access_order_applies(call->file))
        TRY(access_order_keep(&prepared->access));
    global_unlock();
    int error = disk_access(&prepared->access, done);
    global_lock();
    return error;
}

int file_transfer(const struct io_call *call, int64_t *bytes)
{
    if (call->collective)
        file_wait_collectives(call->file);
    io_worker_wait(call->file);
    struct io_prepared_call prepared;
    int error = file_transfer_prepare(call, &prepared);
    KEEP_FIRST(error, move(&prepared, bytes));
    error = file_transfer_finish(&prepared, error, bytes);
    if (error)
        file_transfer_restore_pointer(&prepared);
    return error;
}
