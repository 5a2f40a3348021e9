#include "io/transfer.h"

#include "coll/coll.h"
#include "comm/runtime.h"
#include "core/lane.h"
#include "datatype/op.h"
#include "io/aggregate.h"
#include "io/representation.h"
#include "io/shared_pointer.h"

#include <inttypes.h>
#include <stdlib.h>

/* Gives the size of the data in the file. */
static int check_call(const struct transfer_call *call, int64_t *size)
{
    const struct file *file = call->file;
    if (call->writes)
        TRY(file_require_writable(file));
    else if (file->amode & WEFT_MODE_WRONLY)
        return fail(
            WEFT_ERR_ACCESS,
            "\"%s\" is open for writing only; open it with MPI_MODE_RDWR or MPI_MODE_RDONLY",
            file->name);
    if (call->placement == AT_OFFSET || call->placement == AT_OWN_POINTER)
        TRY(file_require_random_access(file));
    if (call->collective)
        TRY(file_require_no_split(file));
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

static int place(const struct transfer_call *call, int64_t size, int64_t *position)
{
    struct file *file = call->file;
    *position = file->position;
    if (call->placement == AT_OFFSET)
        TRY(view_position(&file->view, call->offset, position));
    else if (call->placement == AT_SHARED_POINTER)
        TRY(shared_pointer_advance(file, size, position));
    else if (call->placement == IN_RANK_ORDER)
        TRY(place_in_order(file, size, position));
    TRY(view_check_range(&file->view, *position, size));
    if (call->placement == AT_OWN_POINTER)
        file->position += size;
    return 0;
}

/* Puts a buffer in the file's representation in place of the program's. */
static int stage(const struct transfer_call *call, struct access *access, void **staged)
{
    *staged = malloc(access->size);
    if (!*staged)
        return fail_no_memory("converting a file's data");
    access->buffer = *staged;
    access->type = datatype_predefined(WEFT_BYTE);
    return call->writes ? representation_encode(call->file->view.representation, call->buffer,
                                                call->count, call->type, *staged)
                        : 0;
}

static int move(const struct access *access, bool collective, int64_t *done)
{
    bool together = false;
    if (collective)
        TRY(aggregation_pays(access, &together));
    if (together)
        return aggregate(access, done);
    lane_leave();
    int error = disk_access(access, done);
    lane_enter();
    return error;
}

static int transfer(const struct transfer_call *call, int64_t *bytes)
{
    const struct representation *representation = call->file->view.representation;
    struct access access = {call->file, call->writes, .buffer = call->buffer, .type = call->type};
    int error = check_call(call, &access.size);
    if (error && !call->collective)
        return error;
    KEEP_FIRST(error, place(call, error ? 0 : access.size, &access.position));
    int64_t advance = !error && call->placement == AT_OWN_POINTER ? access.size : 0;
    void *staged = NULL;
    if (!error && access.size > 0 && representation_converts(representation, call->writes))
        error = stage(call, &access, &staged);
    if (error)
        access.size = 0;

    /* Accesses in rank order do not interleave. */
    KEEP_FIRST(error, move(&access, call->collective && call->placement != IN_RANK_ORDER, bytes));
    if (staged && call->writes)
        *bytes = error ? 0 : call->count * call->type->size;
    else if (staged && !error)
        error = representation_decode(representation, call->buffer, call->count, call->type, staged,
                                      *bytes, bytes);
    free(staged);
    /* So that a second try leaves no hole, unless another thread has moved the pointer on. */
    if (error && call->file->position - advance == access.position)
        call->file->position -= advance;
    return error;
}

int file_transfer(const struct transfer_call *call, int64_t *bytes)
{
    *bytes = 0;
    /* Another thread may free the type while this one is outside the lane. */
    datatype_retain(call->type);
    int error = transfer(call, bytes);
    datatype_release(call->type);
    return error;
}
