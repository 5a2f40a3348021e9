#include "io/share.h"

#include "base/error.h"
#include "datatype/recipe.h"
#include "datatype/serial.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_LAYOUT = 2 * KIB, RUN_BATCH = 256 };

/* The serialised layout follows it. */
struct share_header {
    int64_t displacement, position;
};

/* NULL without memory. */
static char *grow(struct bytes *bytes, int64_t size)
{
    if (!bytes->data || size > bytes->capacity) {
        int64_t capacity = MAX(size + size / 4, KIB);
        char *data = realloc(bytes->data, capacity);
        if (!data)
            return NULL;
        bytes->data = data;
        bytes->capacity = capacity;
    }
    bytes->size = size;
    return bytes->data;
}

static int no_room(void)
{
    return fail_no_memory("a collective file access (a lower hint cb_buffer_size needs less)");
}

int bytes_resize(struct bytes *bytes, int64_t size)
{
    return grow(bytes, size) ? 0 : no_room();
}

static int append(struct bytes *bytes, const void *data, int64_t size)
{
    int64_t end = bytes->size;
    char *start = grow(bytes, end + size);
    if (!start)
        return no_room();
    memcpy(start + end, data, size);
    return 0;
}

int share_writer_open(struct share_writer *writer, const struct view *view)
{
    writer->view = view;
    TRY(datatype_serialise(view->layout, &writer->layout, &writer->layout_size));
    if (writer->layout_size > SMALL_LAYOUT)
        share_writer_close(writer);
    return 0;
}

void share_writer_close(struct share_writer *writer)
{
    free(writer->layout);
    writer->layout = NULL;
}

static int list_runs(const struct view *view, int64_t position, int64_t size, struct bytes *runs)
{
    for (int64_t done = 0; done < size;) {
        struct iovec batch[RUN_BATCH];
        int count = RUN_BATCH;
        done += datatype_list(view->layout, (void *)view->displacement, position + done,
                              size - done, batch, &count);
        TRY(append(runs, batch, count * (int64_t)sizeof *batch));
    }
    return 0;
}

static int type_of_runs(const struct iovec *runs, int64_t count, struct datatype **type)
{
    struct datatype *draft = datatype_draft(WEFT_COMBINER_HINDEXED, 1 + 2 * count, 1);
    if (!draft)
        return fail_no_memory("a list of a file's runs");
    int64_t *lengths = draft->recipe.numbers + 1, *offsets = lengths + count;
    draft->recipe.numbers[0] = count;
    draft->recipe.types[0] = datatype_predefined(WEFT_BYTE);
    for (int64_t index = 0; index < count; index++) {
        lengths[index] = (int64_t)runs[index].iov_len;
        offsets[index] = (int64_t)runs[index].iov_base;
    }
    return datatype_finish(draft, type);
}

static int append_runs(const struct view *view, int64_t position, int64_t size, struct bytes *out)
{
    struct bytes runs = {0};
    struct datatype *type = NULL;
    int error = list_runs(view, position, size, &runs);
    if (!error)
        error = type_of_runs((struct iovec *)runs.data, runs.size / (int64_t)sizeof(struct iovec),
                             &type);
    free(runs.data);
    TRY(error);

    void *layout;
    int64_t layout_size;
    error = datatype_serialise(type, &layout, &layout_size);
    datatype_release(type);
    TRY(error);
    error = append(out, layout, layout_size);
    free(layout);
    return error;
}

int share_write(const struct share_writer *writer, int64_t position, int64_t size,
                struct bytes *out)
{
    struct share_header header = {0};
    if (writer->layout)
        header = (struct share_header){writer->view->displacement, position};
    TRY(append(out, &header, sizeof header));
    return writer->layout ? append(out, writer->layout, writer->layout_size)
                          : append_runs(writer->view, position, size, out);
}

static bool lies_within(const struct share *share, int64_t low, int64_t high)
{
    const struct view *view = &share->view;
    return view->displacement >= 0 && share->position >= 0 && share->size > 0 &&
           view_check_range(view, share->position, share->size) == 0 &&
           view_ascends(view, share->position, share->size) &&
           view_offset(view, share->position) >= low &&
           view_offset(view, share->position + share->size - 1) < high;
}

int share_read(const char *description, int64_t description_size, int64_t size, int64_t low,
               int64_t high, struct share *share)
{
    struct share_header header;
    if (description_size > (int64_t)sizeof header) {
        memcpy(&header, description, sizeof header);
        *share = (struct share){{.displacement = header.displacement}, header.position, size};
        TRY(datatype_deserialise(description + sizeof header,
                                 description_size - (int64_t)sizeof header, &share->view.layout));
        if (lies_within(share, low, high))
            return 0;
        datatype_release(share->view.layout);
    }
    return fail(WEFT_ERR_IO, "a rank's part of a collective access makes no sense; check that all "
                             "ranks make the same collective calls on the file");
}
