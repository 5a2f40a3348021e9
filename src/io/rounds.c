#include "io/rounds.h"

#include "p2p/request.h"
#include "progress/global_lock.h"

#include <stdlib.h>
#include <string.h>

enum { MARK_SIZE = 4 * KIB };

/* Shortens a read to what the file has. */
static int stop_at_end(struct access *access)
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

int rounds_open(struct rounds *rounds)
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
    if (!rounds->access.writes)
        TRY(stop_at_end(&rounds->access));
    return share_writer_open(&rounds->writer, &rounds->access.file->view);
}

void rounds_close(struct rounds *rounds)
{
    share_writer_close(&rounds->writer);
    free(rounds->tables);
    free(rounds->announced);
    free(rounds->shares);
    free(rounds->descriptions.bytes.data);
    free(rounds->packed.data);
    free(rounds->others_descriptions.bytes.data);
    free(rounds->others_data.bytes.data);
    free(rounds->window.data);
    free(rounds->covered.data);
}

int64_t rounds_next_offset(const struct rounds *rounds)
{
    const struct access *access = &rounds->access;
    return rounds->done < access->size
               ? view_offset(&access->file->view, access->position + rounds->done)
               : INT64_MAX;
}

static int locate_data(struct rounds *rounds)
{
    const struct access *access = &rounds->access;
    if (access->type->contiguous) {
        rounds->data.bytes.data = datatype_start(access->type, access->buffer) + rounds->done;
        return 0;
    }
    TRY(bytes_resize(&rounds->packed, rounds->size));
    rounds->data.bytes.data = rounds->packed.data;
    if (access->writes)
        datatype_pack(access->type, access->buffer, rounds->done, rounds->packed.data,
                      rounds->size);
    return 0;
}

int rounds_cut_shares(struct rounds *rounds, int64_t offset)
{
    const struct access *access = &rounds->access;
    const struct file_hints *hints = &access->file->hints;
    struct parcels *descriptions = &rounds->descriptions, *data = &rounds->data;
    descriptions->bytes.size = rounds->size = 0;
    for (int64_t index = 0; index < hints->aggregators; index++, offset += hints->window_size) {
        int64_t rank = index * rounds->comm->size / hints->aggregators;
        if (rank == rounds->comm->rank)
            rounds->window_offset = offset;
        int64_t done = rounds->done + rounds->size, position = access->position + done;
        int64_t size = view_bytes_before(&access->file->view, position, access->size - done,
                                         offset + hints->window_size);
        descriptions->starts[rank] = descriptions->bytes.size;
        if (size > 0)
            TRY(share_write(&rounds->writer, position, size, &descriptions->bytes));
        descriptions->sizes[rank] = descriptions->bytes.size - descriptions->starts[rank];
        data->starts[rank] = rounds->size;
        data->sizes[rank] = size;
        rounds->announced[rank] = (struct announcement){descriptions->sizes[rank], size};
        rounds->size += size;
    }
    return locate_data(rounds);
}

int rounds_make_room(struct rounds *rounds)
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
    if (got < (int64_t)rounds->window.size)
        return fail(WEFT_ERR_IO,
                    "\"%.200s\" became shorter during a collective read; keep other programs from "
                    "cutting it meanwhile",
                    rounds->access.file->name);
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

int rounds_serve_window(struct rounds *rounds)
{
    int error = read_shares(rounds);
    if (!error) {
        global_unlock();
        error = move_window(rounds);
        global_lock();
    }
    for (struct share *share = rounds->shares; share < rounds->shares + rounds->comm->size;
         share++) {
        if (share->size > 0)
            datatype_release(share->view.layout);
        share->size = 0;
    }
    return error;
}

void rounds_advance(struct rounds *rounds)
{
    const struct access *access = &rounds->access;
    if (!access->writes && !access->type->contiguous)
        datatype_unpack(access->type, access->buffer, rounds->done, rounds->packed.data,
                        rounds->size);
    rounds->done += rounds->size;
}
