/* The MPI calls that read and write. A short nonblocking one, or the beginning of a short split
 * one, moves the data before it returns, unless it involves other ranks. */
#include "io/calls.h"
#include "io/nonblocking.h"
#include "io/two_phase.h"
#include "p2p/request/request.h"

enum { READ = 0, WRITE = 1 << 0, COLLECTIVE = 1 << 1 };

#define CALL(how, where, offset_in_etypes)                                                         \
    (&(struct io_call){.file = fh,                                                                 \
                       .writes = (how)&WRITE,                                                      \
                       .collective = (how)&COLLECTIVE,                                             \
                       .positioning = (where),                                                     \
                       .offset = (offset_in_etypes),                                               \
                       .buffer = (void *)buf,                                                      \
                       .count = count,                                                             \
                       .type = datatype})

static int start(const struct io_call *call, struct request **request)
{
    static const struct request_class file_request_class;
    if (call->collective && two_phase_is_allowed(call->file))
        return file_start_collective(call, request);
    if (file_can_start_alone(call))
        return file_start_alone(call, request);
    struct request *new = request_create(&file_request_class, OBJECT_FILE, NULL);
    if (!new)
        return fail_no_memory("a request");
    int error = file_transfer(call, &new->status.bytes);
    request_complete(new, 0);
    if (error)
        request_destroy(new);
    else
        *request = new;
    return error;
}

static int begin(const struct io_call *call)
{
    struct split_collective split = {true, call->writes, call->positioning, 0, NULL};
    if (file_transfer_may_exchange(call))
        TRY(file_start_collective(call, &split.request));
    else if (file_can_start_alone(call))
        TRY(file_start_alone(call, &split.request));
    else
        TRY(file_transfer(call, &split.bytes));
    call->file->split = split;
    return 0;
}

static int end(struct file *file, bool writes, enum io_positioning positioning,
               struct status *status)
{
    if (!file->split.begun || file->split.writes != writes ||
        file->split.positioning != positioning)
        return fail(WEFT_ERR_IO,
                    "no such split collective call has begun on \"%s\"; pair each _begin with the "
                    "_end of the same name",
                    file->name);
    struct split_collective split = file->split;
    file->split = (struct split_collective){0};
    status->bytes = split.bytes;
    if (!split.request)
        return 0;
    int error = request_wait(split.request);
    file_report_outcome(split.request);
    status->bytes = split.request->status.bytes;
    request_destroy(split.request);
    return error;
}

int weft_file_read(struct file *fh, void *buf, int64_t count, struct datatype *datatype,
                   struct status *status)
{
    return file_transfer(CALL(READ, AT_OWN_POINTER, 0), &status->bytes);
}

int weft_file_read_at(struct file *fh, int64_t offset, void *buf, int64_t count,
                      struct datatype *datatype, struct status *status)
{
    return file_transfer(CALL(READ, AT_OFFSET, offset), &status->bytes);
}

int weft_file_read_shared(struct file *fh, void *buf, int64_t count, struct datatype *datatype,
                          struct status *status)
{
    return file_transfer(CALL(READ, AT_SHARED_POINTER, 0), &status->bytes);
}

int weft_file_read_all(struct file *fh, void *buf, int64_t count, struct datatype *datatype,
                       struct status *status)
{
    return file_transfer(CALL(READ | COLLECTIVE, AT_OWN_POINTER, 0), &status->bytes);
}

int weft_file_read_at_all(struct file *fh, int64_t offset, void *buf, int64_t count,
                          struct datatype *datatype, struct status *status)
{
    return file_transfer(CALL(READ | COLLECTIVE, AT_OFFSET, offset), &status->bytes);
}

int weft_file_read_ordered(struct file *fh, void *buf, int64_t count, struct datatype *datatype,
                           struct status *status)
{
    return file_transfer(CALL(READ | COLLECTIVE, IN_RANK_ORDER, 0), &status->bytes);
}

int weft_file_iread(struct file *fh, void *buf, int64_t count, struct datatype *datatype,
                    struct request **request)
{
    return start(CALL(READ, AT_OWN_POINTER, 0), request);
}

int weft_file_iread_at(struct file *fh, int64_t offset, void *buf, int64_t count,
                       struct datatype *datatype, struct request **request)
{
    return start(CALL(READ, AT_OFFSET, offset), request);
}

int weft_file_iread_shared(struct file *fh, void *buf, int64_t count, struct datatype *datatype,
                           struct request **request)
{
    return start(CALL(READ, AT_SHARED_POINTER, 0), request);
}

int weft_file_iread_all(struct file *fh, void *buf, int64_t count, struct datatype *datatype,
                        struct request **request)
{
    return start(CALL(READ | COLLECTIVE, AT_OWN_POINTER, 0), request);
}

int weft_file_iread_at_all(struct file *fh, int64_t offset, void *buf, int64_t count,
                           struct datatype *datatype, struct request **request)
{
    return start(CALL(READ | COLLECTIVE, AT_OFFSET, offset), request);
}

int weft_file_read_all_begin(struct file *fh, void *buf, int64_t count, struct datatype *datatype)
{
    return begin(CALL(READ | COLLECTIVE, AT_OWN_POINTER, 0));
}

int weft_file_read_all_end(struct file *fh, struct status *status)
{
    return end(fh, READ, AT_OWN_POINTER, status);
}

int weft_file_read_at_all_begin(struct file *fh, int64_t offset, void *buf, int64_t count,
                                struct datatype *datatype)
{
    return begin(CALL(READ | COLLECTIVE, AT_OFFSET, offset));
}

int weft_file_read_at_all_end(struct file *fh, struct status *status)
{
    return end(fh, READ, AT_OFFSET, status);
}

int weft_file_read_ordered_begin(struct file *fh, void *buf, int64_t count,
                                 struct datatype *datatype)
{
    return begin(CALL(READ | COLLECTIVE, IN_RANK_ORDER, 0));
}

int weft_file_read_ordered_end(struct file *fh, struct status *status)
{
    return end(fh, READ, IN_RANK_ORDER, status);
}

int weft_file_write(struct file *fh, const void *buf, int64_t count, struct datatype *datatype,
                    struct status *status)
{
    return file_transfer(CALL(WRITE, AT_OWN_POINTER, 0), &status->bytes);
}

int weft_file_write_at(struct file *fh, int64_t offset, const void *buf, int64_t count,
                       struct datatype *datatype, struct status *status)
{
    return file_transfer(CALL(WRITE, AT_OFFSET, offset), &status->bytes);
}

int weft_file_write_shared(struct file *fh, const void *buf, int64_t count,
                           struct datatype *datatype, struct status *status)
{
    return file_transfer(CALL(WRITE, AT_SHARED_POINTER, 0), &status->bytes);
}

int weft_file_write_all(struct file *fh, const void *buf, int64_t count, struct datatype *datatype,
                        struct status *status)
{
    return file_transfer(CALL(WRITE | COLLECTIVE, AT_OWN_POINTER, 0), &status->bytes);
}

int weft_file_write_at_all(struct file *fh, int64_t offset, const void *buf, int64_t count,
                           struct datatype *datatype, struct status *status)
{
    return file_transfer(CALL(WRITE | COLLECTIVE, AT_OFFSET, offset), &status->bytes);
}

int weft_file_write_ordered(struct file *fh, const void *buf, int64_t count,
                            struct datatype *datatype, struct status *status)
{
    return file_transfer(CALL(WRITE | COLLECTIVE, IN_RANK_ORDER, 0), &status->bytes);
}

int weft_file_iwrite(struct file *fh, const void *buf, int64_t count, struct datatype *datatype,
                     struct request **request)
{
    return start(CALL(WRITE, AT_OWN_POINTER, 0), request);
}

int weft_file_iwrite_at(struct file *fh, int64_t offset, const void *buf, int64_t count,
                        struct datatype *datatype, struct request **request)
{
    return start(CALL(WRITE, AT_OFFSET, offset), request);
}

int weft_file_iwrite_shared(struct file *fh, const void *buf, int64_t count,
                            struct datatype *datatype, struct request **request)
{
    return start(CALL(WRITE, AT_SHARED_POINTER, 0), request);
}

int weft_file_iwrite_all(struct file *fh, const void *buf, int64_t count, struct datatype *datatype,
                         struct request **request)
{
    return start(CALL(WRITE | COLLECTIVE, AT_OWN_POINTER, 0), request);
}

int weft_file_iwrite_at_all(struct file *fh, int64_t offset, const void *buf, int64_t count,
                            struct datatype *datatype, struct request **request)
{
    return start(CALL(WRITE | COLLECTIVE, AT_OFFSET, offset), request);
}

int weft_file_write_all_begin(struct file *fh, const void *buf, int64_t count,
                              struct datatype *datatype)
{
    return begin(CALL(WRITE | COLLECTIVE, AT_OWN_POINTER, 0));
}

int weft_file_write_all_end(struct file *fh, struct status *status)
{
    return end(fh, WRITE, AT_OWN_POINTER, status);
}

int weft_file_write_at_all_begin(struct file *fh, int64_t offset, const void *buf, int64_t count,
                                 struct datatype *datatype)
{
    return begin(CALL(WRITE | COLLECTIVE, AT_OFFSET, offset));
}

int weft_file_write_at_all_end(struct file *fh, struct status *status)
{
    return end(fh, WRITE, AT_OFFSET, status);
}

int weft_file_write_ordered_begin(struct file *fh, const void *buf, int64_t count,
                                  struct datatype *datatype)
{
    return begin(CALL(WRITE | COLLECTIVE, IN_RANK_ORDER, 0));
}

int weft_file_write_ordered_end(struct file *fh, struct status *status)
{
    return end(fh, WRITE, IN_RANK_ORDER, status);
}
