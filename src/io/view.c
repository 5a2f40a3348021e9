#include "io/view.h"

#include "base/error.h"
#include "io/representation.h"

#include <assert.h>
#include <inttypes.h>

struct file_view view_of_bytes(void)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    byte->object.references += 3;
    return (struct file_view){.layout = byte,
                              .etype_size = 1,
                              .etype = byte,
                              .filetype = byte,
                              .representation = &native_representation};
}

void view_release(struct file_view *view)
{
    datatype_release(view->layout);
    datatype_release(view->etype);
    datatype_release(view->filetype);
}

/* Half of what an offset can hold, so that rounding one up never overflows. */
#define OFFSET_LIMIT (INT64_MAX / 2)

int view_check_range(const struct file_view *view, int64_t position, int64_t size)
{
    if (size == 0)
        return 0;
    if (view->layout->size == 0)
        return fail(WEFT_ERR_IO, "the view's filetype has no data; set a view that has some");
    int64_t end, low, span;
    if (__builtin_add_overflow(position, size, &end) ||
        !datatype_span(view->layout, (end - 1) / view->layout->size + 1, &low, &span) || low < 0 ||
        low + span > OFFSET_LIMIT - view->displacement)
        return fail(WEFT_ERR_ARG,
                    "%" PRId64 " bytes from byte %" PRId64
                    " of the view lie before the file's start or beyond 2^62; check the offset and "
                    "the view",
                    size, position);
    return 0;
}

int64_t view_offset(const struct file_view *view, int64_t position)
{
    struct iovec run;
    int count = 1;
    datatype_to_iovec(view->layout, (void *)view->displacement, position, 1, &run, &count);
    return (int64_t)run.iov_base;
}

bool view_ascends(const struct file_view *view, int64_t position, int64_t size)
{
    const struct datatype *layout = view->layout;
    return size == 0 ||
           (layout->order == BLOCKS_ASCEND && (layout->extent >= layout->true_extent ||
                                               position % layout->size + size <= layout->size));
}

int64_t view_bytes_before(const struct file_view *view, int64_t position, int64_t size,
                          int64_t offset)
{
    if (size == 0 || view_offset(view, position) >= offset)
        return 0;
    if (view_offset(view, position + size - 1) < offset)
        return size;
    int64_t before = 0, after = size - 1;
    while (after - before > 1) {
        int64_t middle = before + (after - before) / 2;
        if (view_offset(view, position + middle) < offset)
            before = middle;
        else
            after = middle;
    }
    return after;
}

int64_t view_runs(const struct file_view *view, int64_t size)
{
    assert(view->layout->size > 0);
    return view->layout->contiguous ? 1 : size / (view->layout->size / view->layout->runs) + 1;
}

int view_position(const struct file_view *view, int64_t etypes, int64_t *position)
{
    if (etypes < 0 || __builtin_mul_overflow(etypes, view->etype_size, position))
        return fail(WEFT_ERR_ARG,
                    "the offset in the view would be %" PRId64 "; it must be from 0 to %" PRId64,
                    etypes, INT64_MAX / view->etype_size);
    return 0;
}

int64_t view_end(const struct file_view *view, int64_t file_size)
{
    const struct datatype *layout = view->layout;
    int64_t reach = file_size - view->displacement;
    if (layout->size == 0 || reach <= layout->true_lower_bound)
        return 0;
    /* Skip the copies of the filetype that lie wholly within the file, and search the next. */
    int64_t spare = reach - layout->true_lower_bound - layout->true_extent;
    int64_t skipped =
        spare < 0 || layout->extent <= 0 ? 0 : (spare / layout->extent + 1) * layout->size;
    int64_t end = skipped + view_bytes_before(view, skipped, layout->size, file_size);
    return (int64_t)round_up(end, view->etype_size);
}
