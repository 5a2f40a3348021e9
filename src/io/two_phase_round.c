#include "io/two_phase_round.h"

#include "p2p/request/request.h"
#include "progress/global_lock.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { MARK_SIZE = 4 * KIB };

/* Shortens a read to what the file has. */
static int stop_at_end(struct io_access *access)
{
    int64_t file_size;
    global_unlock();
    int error = disk_size(access->file, &file_size);
    global_lock();
    if (!error)
        access->size =
            view_bytes_before(&access->file->view, access->position, access->size, file_size);
    return error;
}

int io_round_open(struct io_round *round)
{
    struct alltoallv_buffer *all[] = {&round->descriptions, &round->data,
                                      &round->others_descriptions, &round->others_data};
    size_t ranks = round->comm->size;
    round->tables = calloc(2 * COUNT_OF(all) * ranks, sizeof *round->tables);
    round->sent_sizes = calloc(2 * ranks, sizeof *round->sent_sizes);
    round->requests = calloc(ranks, sizeof *round->requests);
    if (!round->tables || !round->sent_sizes || !round->requests)
        return fail_no_memory("a collective file access");
    round->received_sizes = round->sent_sizes + ranks;
    for (size_t index = 0; index < COUNT_OF(all); index++) {
        all[index]->sizes = round->tables + 2 * index * ranks;
        all[index]->starts = all[index]->sizes + ranks;
    }
    if (!round->access.writes)
        TRY(stop_at_end(&round->access));
    return domain_request_encoder_open(&round->encoder, &round->access.file->view);
}

void io_round_close(struct io_round *round)
{
    domain_request_encoder_close(&round->encoder);
    free(round->tables);
    free(round->sent_sizes);
    free(round->requests);
    free(round->descriptions.bytes.data);
    free(round->packed.data);
    free(round->others_descriptions.bytes.data);
    free(round->others_data.bytes.data);
    free(round->buffer.data);
    free(round->covered.data);
}

int64_t io_round_next_offset(const struct io_round *round)
{
    const struct io_access *access = &round->access;
    return round->done < access->size
               ? view_offset(&access->file->view, access->position + round->done)
               : INT64_MAX;
}

static int locate_data(struct io_round *round)
{
    const struct io_access *access = &round->access;
    if (access->type->contiguous) {
        round->data.bytes.data = datatype_start(access->type, access->buffer) + round->done;
        return 0;
    }
    TRY(io_buffer_resize(&round->packed, round->size));
    round->data.bytes.data = round->packed.data;
    if (access->writes)
        datatype_pack(access->type, access->buffer, round->done, round->packed.data, round->size);
    return 0;
}

int io_round_build_requests(struct io_round *round, int64_t offset)
{
    const struct io_access *access = &round->access;
    const struct file_hints *hints = &access->file->hints;
    struct alltoallv_buffer *descriptions = &round->descriptions, *data = &round->data;
    assert(offset % hints->buffer_size == 0 && hints->aggregators <= round->comm->size);
    descriptions->bytes.size = round->size = 0;
    for (int64_t index = 0; index < hints->aggregators; index++, offset += hints->buffer_size) {
        int64_t rank = index * round->comm->size / hints->aggregators;
        if (rank == round->comm->rank)
            round->domain_offset = offset;
        int64_t done = round->done + round->size, position = access->position + done;
        int64_t size = view_bytes_before(&access->file->view, position, access->size - done,
                                         offset + hints->buffer_size);
        descriptions->starts[rank] = descriptions->bytes.size;
        if (size > 0)
            TRY(domain_request_encode(&round->encoder, position, size, &descriptions->bytes));
        descriptions->sizes[rank] = descriptions->bytes.size - descriptions->starts[rank];
        data->starts[rank] = round->size;
        data->sizes[rank] = size;
        round->sent_sizes[rank] = (struct domain_request_sizes){descriptions->sizes[rank], size};
        round->size += size;
    }
    return locate_data(round);
}

int io_round_allocate(struct io_round *round)
{
    struct alltoallv_buffer *descriptions = &round->others_descriptions,
                            *data = &round->others_data;
    int64_t descriptions_size = 0, data_size = 0, limit = round->access.file->hints.buffer_size;
    for (int rank = 0; rank < round->comm->size; rank++) {
        struct domain_request_sizes sizes = round->received_sizes[rank];
        /* A description takes at most two words for each byte of data. */
        if (sizes.data < 0 || sizes.data > limit || sizes.description < 0 ||
            sizes.description > 16 * limit + 4 * KIB)
            return fail(WEFT_ERR_IO,
                        "rank %d announced an impossible part of a collective access; check that "
                        "all ranks make the same collective calls on the file",
                        rank);
        descriptions->starts[rank] = descriptions_size;
        descriptions_size += descriptions->sizes[rank] = sizes.description;
        data->starts[rank] = data_size;
        data_size += data->sizes[rank] = sizes.data;
    }
    TRY(io_buffer_resize(&descriptions->bytes, descriptions_size));
    return io_buffer_resize(&data->bytes, data_size);
}

/* Also narrows the file domain to the range that the requests cover. */
static int decode_requests(struct io_round *round)
{
    const struct alltoallv_buffer *descriptions = &round->others_descriptions;
    int64_t end = round->domain_offset + round->access.file->hints.buffer_size;
    int64_t low = end, high = 0;
    for (int rank = 0; rank < round->comm->size; rank++) {
        struct domain_request request;
        if (round->received_sizes[rank].data == 0)
            continue;
        TRY(domain_request_decode(descriptions->bytes.data + descriptions->starts[rank],
                                  descriptions->sizes[rank], round->received_sizes[rank].data,
                                  round->domain_offset, end, &request));
        round->requests[rank] = request;
        int64_t first = view_offset(&request.view, request.position);
        int64_t last = view_offset(&request.view, request.position + request.size - 1);
        low = MIN(low, first);
        high = MAX(high, last + 1);
    }
    round->domain_offset = low;
    TRY(io_buffer_resize(&round->buffer, MAX(high - low, 0)));
    return round->access.writes ? io_buffer_resize(&round->covered, round->buffer.size) : 0;
}

static void mark_covered(struct io_round *round, const struct domain_request *request)
{
    char marks[MARK_SIZE];
    memset(marks, 1, MIN(request->size, MARK_SIZE));
    void *base = view_buffer(&request->view, round->covered.data, round->domain_offset);
    for (int64_t done = 0; done < request->size; done += MARK_SIZE)
        datatype_unpack(request->view.layout, base, request->position + done, marks,
                        MIN(request->size - done, MARK_SIZE));
}

static int write_domain(struct io_round *round)
{
    char *covered = round->covered.data, *end = covered + round->covered.size;
    memset(covered, 0, round->covered.size);
    for (int rank = 0; rank < round->comm->size; rank++) {
        const struct domain_request *request = &round->requests[rank];
        if (request->size == 0)
            continue;
        datatype_unpack(request->view.layout,
                        view_buffer(&request->view, round->buffer.data, round->domain_offset),
                        request->position,
                        round->others_data.bytes.data + round->others_data.starts[rank],
                        request->size);
        mark_covered(round, request);
    }
    /* The collective buffer starts and ends with covered bytes. */
    for (char *start = covered; start && start < end;) {
        char *hole = memchr(start, 0, end - start);
        TRY(disk_write(round->access.file, round->buffer.data + (start - covered),
                       (hole ? hole : end) - start, round->domain_offset + (start - covered)));
        start = hole ? memchr(hole, 1, end - hole) : NULL;
    }
    return 0;
}

static int read_domain(struct io_round *round)
{
    int64_t got;
    TRY(disk_read(round->access.file, round->buffer.data, round->buffer.size, round->domain_offset,
                  &got));
    if (got < (int64_t)round->buffer.size)
        return fail(WEFT_ERR_IO,
                    "\"%.200s\" became shorter during a collective read; keep other programs from "
                    "cutting it meanwhile",
                    round->access.file->name);
    for (int rank = 0; rank < round->comm->size; rank++) {
        const struct domain_request *request = &round->requests[rank];
        if (request->size > 0)
            datatype_pack(request->view.layout,
                          view_buffer(&request->view, round->buffer.data, round->domain_offset),
                          request->position,
                          round->others_data.bytes.data + round->others_data.starts[rank],
                          request->size);
    }
    return 0;
}

static int access_domain(struct io_round *round)
{
    const struct io_access *access = &round->access;
    if (round->buffer.size == 0)
        return 0;
    TRY(disk_lock(access->file, access->writes, round->domain_offset, (int64_t)round->buffer.size));
    int error = access->writes ? write_domain(round) : read_domain(round);
    KEEP_FIRST(error, disk_unlock(access->file));
    return error;
}

int io_round_access_domain(struct io_round *round)
{
    int error = decode_requests(round);
    if (!error) {
        global_unlock();
        error = access_domain(round);
        global_lock();
    }
    for (struct domain_request *request = round->requests;
         request < round->requests + round->comm->size; request++) {
        if (request->size > 0)
            datatype_release(request->view.layout);
        request->size = 0;
    }
    return error;
}

void io_round_advance(struct io_round *round)
{
    const struct io_access *access = &round->access;
    if (!access->writes && !access->type->contiguous)
        datatype_unpack(access->type, access->buffer, round->done, round->packed.data, round->size);
    assert(round->size <= access->size - round->done);
    round->done += round->size;
}
