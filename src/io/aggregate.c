#include "io/aggregate.h"

#include "base/counter.h"
#include "coll/coll.h"
#include "comm/runtime.h"
#include "core/lane.h"
#include "datatype/op.h"
#include "io/share.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONG_RUN = 64 * KIB, /* from here on, a system call for each run is as good */
    MARK_SIZE = 4 * KIB
};

int aggregation_pays(const struct access *access, bool *pays)
{
    const struct file *file = access->file;
    const struct view *view = &file->view;
    *pays = false;
    if (file->comm->size == 1 || file->atomic || !file->hints.aggregate)
        return 0;

    enum { NEGATED_LOW, HIGH, DISORDER, MAXIMA };
    enum { SIZE, RUNS, SPANS, SUMS };
    int64_t maxima[MAXIMA] = {-INT64_MAX, 0, !view_ascends(view, access->position, access->size)};
    double sums[SUMS] = {0};
    if (access->size > 0) {
        maxima[NEGATED_LOW] = -view_offset(view, access->position);
        maxima[HIGH] = view_offset(view, access->position + access->size - 1) + 1;
        sums[SIZE] = (double)access->size;
        sums[RUNS] = (double)view_runs(view, access->size);
        sums[SPANS] = (double)(maxima[HIGH] + maxima[NEGATED_LOW]);
    }
    TRY(weft_allreduce(WEFT_IN_PLACE, maxima, MAXIMA, datatype_predefined(WEFT_INT64_T),
                       op_predefined(WEFT_MAX), file->comm));
    TRY(weft_allreduce(WEFT_IN_PLACE, sums, SUMS, datatype_predefined(WEFT_DOUBLE),
                       op_predefined(WEFT_SUM), file->comm));

    double whole = (double)(maxima[HIGH] + maxima[NEGATED_LOW]);
    bool interleaved = sums[SPANS] > whole, fine = sums[SIZE] < sums[RUNS] * LONG_RUN;
    bool dense = whole < sums[RUNS] * LONG_RUN * file->comm->size;
    /* Ranks that take the same bytes would make an aggregator hold its window many times over. */
    bool distinct = sums[SIZE] <= 2 * whole;
    *pays = !maxima[DISORDER] && interleaved && fine && dense && distinct;
    return 0;
}

/* One side of an all-to-all exchange of bytes. */
struct parcels {
    struct bytes bytes;
    int64_t *sizes, *starts; /* by rank */
};

/* The sizes that a rank announces to an aggregator. */
struct announcement {
    int64_t description, data;
};

struct rounds {
    struct access access;
    struct comm *comm;
    int64_t done; /* bytes of the access */
    struct share_writer writer;
    int64_t *tables; /* the memory of all arrays that have an entry for each rank */
    struct announcement *announced, *heard;
    struct parcels descriptions, data;               /* of this rank's shares */
    struct parcels others_descriptions, others_data; /* of the shares in this rank's window */
    struct share *shares;                            /* the latter; size 0 for none */
    int64_t window_offset;
    struct bytes window, covered; /* a byte of `covered` is not 0 if a share has it */
};

static int open_rounds(struct rounds *rounds)
{
    struct parcels *all[] = {&rounds->descriptions, &rounds->data, &rounds->others_descriptions,
                             &rounds->others_data};
    size_t ranks = rounds->comm->size;
    rounds->tables = calloc(2 * COUNT_OF(all) * ranks, sizeof *rounds->tables);
    rounds->announced = calloc(2 * ranks, sizeof *rounds->announced);
    rounds->shares = calloc(ranks, sizeof *rounds->shares);
    if (!rounds->tables || !rounds->announced || !rounds->shares)
        return fail_no_memory("a collective file access");
    rounds->heard = rounds->announced + ranks;
    for (size_t index = 0; index < COUNT_OF(all); index++) {
        all[index]->sizes = rounds->tables + 2 * index * ranks;
        all[index]->starts = all[index]->sizes + ranks;
    }
    return share_writer_open(&rounds->writer, &rounds->access.file->view);
}

static void close_rounds(struct rounds *rounds)
{
    share_writer_close(&rounds->writer);
    free(rounds->tables);
    free(rounds->announced);
    free(rounds->shares);
    free(rounds->descriptions.bytes.data);
    free(rounds->data.bytes.data);
    free(rounds->others_descriptions.bytes.data);
    free(rounds->others_data.bytes.data);
    free(rounds->window.data);
    free(rounds->covered.data);
}

/* Divides the next bytes of the access among the windows from `offset` on, and gives their number.
 */
static int cut_shares(struct rounds *rounds, int64_t offset, int64_t *total)
{
    const struct access *access = &rounds->access;
    const struct file_hints *hints = &access->file->hints;
    struct parcels *descriptions = &rounds->descriptions, *data = &rounds->data;
    descriptions->bytes.size = *total = 0;
    for (int64_t index = 0; index < hints->aggregators; index++, offset += hints->window_size) {
        int64_t rank = index * rounds->comm->size / hints->aggregators;
        if (rank == rounds->comm->rank)
            rounds->window_offset = offset;
        int64_t done = rounds->done + *total, position = access->position + done;
        int64_t size = view_bytes_before(&access->file->view, position, access->size - done,
                                         offset + hints->window_size);
        descriptions->starts[rank] = descriptions->bytes.size;
        if (size > 0)
            TRY(share_write(&rounds->writer, position, size, &descriptions->bytes));
        descriptions->sizes[rank] = descriptions->bytes.size - descriptions->starts[rank];
        data->starts[rank] = *total;
        data->sizes[rank] = size;
        rounds->announced[rank] = (struct announcement){descriptions->sizes[rank], size};
        *total += size;
    }
    return access->type->contiguous ? 0 : bytes_resize(&data->bytes, *total);
}

static int make_room(struct rounds *rounds)
{
    struct parcels *descriptions = &rounds->others_descriptions, *data = &rounds->others_data;
    int64_t descriptions_size = 0, data_size = 0, limit = rounds->access.file->hints.window_size;
    for (int rank = 0; rank < rounds->comm->size; rank++) {
        struct announcement heard = rounds->heard[rank];
        /* A description takes at most two words for each byte of the share. */
        if (heard.data < 0 || heard.data > limit || heard.description < 0 ||
            heard.description > 16 * limit + 4 * KIB)
            return fail(WEFT_ERR_IO,
                        "rank %d announced an impossible part of a collective access; check that "
                        "all ranks make the same collective calls on the file",
                        rank);
        descriptions->starts[rank] = descriptions_size;
        descriptions_size += descriptions->sizes[rank] = heard.description;
        data->starts[rank] = data_size;
        data_size += data->sizes[rank] = heard.data;
    }
    TRY(bytes_resize(&descriptions->bytes, descriptions_size));
    return bytes_resize(&data->bytes, data_size);
}

static int exchange(struct comm *comm, const struct parcels *from, const struct parcels *to)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    return weft_alltoallv(from->bytes.data, from->sizes, from->starts, byte, to->bytes.data,
                          to->sizes, to->starts, byte, comm);
}

/* Also narrows the window to what the shares reach. */
static int read_shares(struct rounds *rounds)
{
    const struct parcels *descriptions = &rounds->others_descriptions;
    int64_t end = rounds->window_offset + rounds->access.file->hints.window_size;
    int64_t low = end, high = 0;
    for (int rank = 0; rank < rounds->comm->size; rank++) {
        struct share share;
        if (rounds->heard[rank].data == 0)
            continue;
        TRY(share_read(descriptions->bytes.data + descriptions->starts[rank],
                       descriptions->sizes[rank], rounds->heard[rank].data, rounds->window_offset,
                       end, &share));
        rounds->shares[rank] = share;
        int64_t first = view_offset(&share.view, share.position);
        int64_t last = view_offset(&share.view, share.position + share.size - 1);
        low = MIN(low, first);
        high = MAX(high, last + 1);
    }
    rounds->window_offset = low;
    TRY(bytes_resize(&rounds->window, MAX(high - low, 0)));
    return rounds->access.writes ? bytes_resize(&rounds->covered, rounds->window.size) : 0;
}

static void mark_covered(struct rounds *rounds, const struct share *share)
{
    char marks[MARK_SIZE];
    memset(marks, 1, MIN(share->size, MARK_SIZE));
    void *buffer = view_buffer(&share->view, rounds->covered.data, rounds->window_offset);
    for (int64_t done = 0; done < share->size; done += MARK_SIZE)
        datatype_unpack(share->view.layout, buffer, share->position + done, marks,
                        MIN(share->size - done, MARK_SIZE));
}

static int write_window(struct rounds *rounds)
{
    char *covered = rounds->covered.data, *end = covered + rounds->covered.size;
    memset(covered, 0, rounds->covered.size);
    for (int rank = 0; rank < rounds->comm->size; rank++) {
        const struct share *share = &rounds->shares[rank];
        if (share->size == 0)
            continue;
        datatype_unpack(
            share->view.layout,
            view_buffer(&share->view, rounds->window.data, rounds->window_offset), share->position,
            rounds->others_data.bytes.data + rounds->others_data.starts[rank], share->size);
        mark_covered(rounds, share);
    }
    /* The window starts and ends with covered bytes. */
    for (char *start = covered; start && start < end;) {
        char *hole = memchr(start, 0, end - start);
        TRY(disk_write(rounds->access.file, rounds->window.data + (start - covered),
                       (hole ? hole : end) - start, rounds->window_offset + (start - covered)));
        start = hole ? memchr(hole, 1, end - hole) : NULL;
    }
    return 0;
}

static int read_window(struct rounds *rounds)
{
    int64_t got;
    TRY(disk_read(rounds->access.file, rounds->window.data, rounds->window.size,
                  rounds->window_offset, &got));
    /* Short only if another program has cut the file since the ranks looked at its size. */
    memset(rounds->window.data + got, 0, rounds->window.size - got);
    for (int rank = 0; rank < rounds->comm->size; rank++) {
        const struct share *share = &rounds->shares[rank];
        if (share->size > 0)
            datatype_pack(share->view.layout,
                          view_buffer(&share->view, rounds->window.data, rounds->window_offset),
                          share->position,
                          rounds->others_data.bytes.data + rounds->others_data.starts[rank],
                          share->size);
    }
    return 0;
}

static int move_window(struct rounds *rounds)
{
    const struct access *access = &rounds->access;
    if (rounds->window.size == 0)
        return 0;
    TRY(disk_lock(access->file, access->writes, rounds->window_offset,
                  (int64_t)rounds->window.size));
    int error = access->writes ? write_window(rounds) : read_window(rounds);
    KEEP_FIRST(error, disk_unlock(access->file));
    return error;
}

static int serve_window(struct rounds *rounds)
{
    int error = read_shares(rounds);
    if (!error) {
        lane_leave();
        error = move_window(rounds);
        lane_enter();
    }
    for (struct share *share = rounds->shares; share < rounds->shares + rounds->comm->size;
         share++) {
        if (share->size > 0)
            datatype_release(share->view.layout);
        share->size = 0;
    }
    return error;
}

/* An error of this rank alone goes to `*own_error`, for the ranks to agree on later. */
static int move_data(struct rounds *rounds, int64_t size, int *own_error)
{
    const struct access *access = &rounds->access;
    struct parcels data = rounds->data;
    bool packs = !access->type->contiguous;
    if (!packs)
        data.bytes.data = datatype_start(access->type, access->buffer) + rounds->done;
    if (access->writes) {
        if (packs)
            datatype_pack(access->type, access->buffer, rounds->done, data.bytes.data, size);
        TRY(exchange(rounds->comm, &data, &rounds->others_data));
        *own_error = serve_window(rounds);
    } else {
        TRY(file_agree(rounds->comm, serve_window(rounds)));
        TRY(exchange(rounds->comm, &rounds->others_data, &data));
        if (packs)
            datatype_unpack(access->type, access->buffer, rounds->done, data.bytes.data, size);
    }
    rounds->done += size;
    return 0;
}

/* The first offset that any rank has still to access, or INT64_MAX. */
static int next_offset(const struct rounds *rounds, int own_error, int64_t *offset)
{
    const struct access *access = &rounds->access;
    *offset = rounds->done < access->size
                  ? view_offset(&access->file->view, access->position + rounds->done)
                  : INT64_MAX;
    if (own_error)
        *offset = -1;
    TRY(weft_allreduce(WEFT_IN_PLACE, offset, 1, datatype_predefined(WEFT_INT64_T),
                       op_predefined(WEFT_MIN), rounds->comm));
    return *offset < 0 || own_error ? file_agree(rounds->comm, own_error) : 0;
}

static int run_rounds(struct rounds *rounds, int own_error)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    for (;;) {
        int64_t offset, size;
        TRY(next_offset(rounds, own_error, &offset));
        if (offset == INT64_MAX || own_error)
            return own_error;
        /* Windows are aligned, so that no two aggregators meet in a block of the file system. */
        own_error =
            cut_shares(rounds, offset - offset % rounds->access.file->hints.window_size, &size);
        TRY(weft_alltoall(rounds->announced, sizeof *rounds->announced, byte, rounds->heard,
                          sizeof *rounds->heard, byte, rounds->comm));
        TRY(file_agree(rounds->comm, own_error ? own_error : make_room(rounds)));
        TRY(exchange(rounds->comm, &rounds->descriptions, &rounds->others_descriptions));
        TRY(move_data(rounds, size, &own_error));
        counters.io_rounds++;
    }
}

/* Shortens a read to what the file has. */
static int stop_at_end(struct access *access)
{
    int64_t file_size;
    lane_leave();
    int error = disk_size(access->file, &file_size);
    lane_enter();
    if (!error)
        access->size =
            view_bytes_before(&access->file->view, access->position, access->size, file_size);
    return error;
}

int aggregate(const struct access *access, int64_t *done)
{
    struct rounds rounds = {.access = *access, .comm = access->file->comm};
    int error = open_rounds(&rounds);
    if (!error && !access->writes)
        error = stop_at_end(&rounds.access);
    error = run_rounds(&rounds, error);
    close_rounds(&rounds);
    *done = error ? 0 : rounds.done;
    return error;
}
