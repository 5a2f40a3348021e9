#include "io/domain_request.h"

#include "base/error.h"
#include "datatype/contents.h"
#include "datatype/serialise.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL_LAYOUT = 2 * KIB, RUN_BATCH = 256 };

/* The serialised layout follows it. */
struct domain_request_header {
    int64_t displacement, position, size;
};

/* NULL without memory. */
static char *grow(struct io_buffer *bytes, int64_t size)
{
    assert(size >= 0);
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

int io_buffer_resize(struct io_buffer *bytes, int64_t size)
{
    return grow(bytes, size) ? 0 : no_room();
}

int io_buffer_append(struct io_buffer *bytes, const void *data, int64_t size)
{
    int64_t end = bytes->size;
    char *start = grow(bytes, end + size);
    if (!start)
        return no_room();
    memcpy(start + end, data, size);
    return 0;
}

int domain_request_encoder_open(struct domain_request_encoder *encoder,
                                const struct domain_request *whole)
{
    *encoder = (struct domain_request_encoder){.whole = whole};
    return datatype_serialise(whole->view.layout, &encoder->layout, &encoder->layout_size);
}

void domain_request_encoder_close(struct domain_request_encoder *encoder)
{
    free(encoder->layout);
    encoder->layout = NULL;
}

static int list_runs(const struct file_view *view, int64_t position, int64_t size,
                     struct io_buffer *runs)
{
    for (int64_t done = 0; done < size;) {
        struct iovec batch[RUN_BATCH];
        int count = RUN_BATCH;
        done += datatype_to_iovec(view->layout, (void *)view->displacement, position + done,
                                  size - done, batch, &count);
        TRY(io_buffer_append(runs, batch, count * (int64_t)sizeof *batch));
    }
    return 0;
}

static int type_of_runs(const struct iovec *runs, int64_t count, struct datatype **type)
{
    struct datatype *draft = datatype_allocate(WEFT_COMBINER_HINDEXED, 1 + 2 * count, 1);
    if (!draft)
        return fail_no_memory("a list of a file's runs");
    int64_t *lengths = draft->contents.numbers + 1, *offsets = lengths + count;
    draft->contents.numbers[0] = count;
    draft->contents.types[0] = datatype_predefined(WEFT_BYTE);
    for (int64_t index = 0; index < count; index++) {
        lengths[index] = (int64_t)runs[index].iov_len;
        offsets[index] = (int64_t)runs[index].iov_base;
    }
    return datatype_build(draft, type);
}

static int append_runs(const struct file_view *view, const struct domain_part *parts,
                       struct io_buffer *out)
{
    struct io_buffer runs = {0};
    struct datatype *type = NULL;
    int error = 0;
    for (const struct domain_part *part = parts; part && !error; part = part->next)
        error = list_runs(view, part->position, part->size, &runs);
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
    error = io_buffer_append(out, layout, layout_size);
    free(layout);
    return error;
}

int domain_request_encode(const struct domain_request_encoder *encoder,
                          const struct domain_part *parts, struct io_buffer *out)
{
    const struct domain_request *whole = encoder->whole;
    assert(parts && view_ascends(&whole->view, whole->position, whole->size));
    struct domain_request_header header = {0};
    for (const struct domain_part *part = parts; part; part = part->next)
        header.size += part->size;
    bool as_runs =
        encoder->layout_size > SMALL_LAYOUT &&
        encoder->layout_size / (int64_t)sizeof(struct iovec) > view_runs(&whole->view, header.size);
    if (!as_runs)
        header =
            (struct domain_request_header){whole->view.displacement, whole->position, whole->size};
    TRY(io_buffer_append(out, &header, sizeof header));
    return as_runs ? append_runs(&whole->view, parts, out)
                   : io_buffer_append(out, encoder->layout, encoder->layout_size);
}

static bool makes_sense(const struct domain_request *request, int64_t low)
{
    const struct file_view *view = &request->view;
    return view->displacement >= 0 && request->position >= 0 && request->size > 0 &&
           view_check_range(view, request->position, request->size) == 0 &&
           view_ascends(view, request->position, request->size) &&
           view_offset(view, request->position) >= low;
}

int domain_request_decode(const char *description, int64_t description_size, int64_t low,
                          struct domain_request *request)
{
    struct domain_request_header header;
    if (description_size > (int64_t)sizeof header) {
        memcpy(&header, description, sizeof header);
        *request = (struct domain_request){
            {.displacement = header.displacement}, header.position, header.size};
        TRY(datatype_deserialise(description + sizeof header,
                                 description_size - (int64_t)sizeof header, &request->view.layout));
        if (makes_sense(request, low))
            return 0;
        datatype_release(request->view.layout);
    }
    return fail(WEFT_ERR_IO, "a rank's part of a collective access makes no sense; check that all "
                             "ranks make the same collective calls on the file");
}
