/* A view shows a file as a stream of bytes: the packed form of copies of the filetype, laid end to
 * end from the displacement on. A *position* counts bytes of that stream, an *offset* bytes of the
 * file. */
#pragma once

#include "datatype/datatype.h"

struct file_view {
    int64_t displacement;
    struct datatype *layout; /* the filetype, with the sizes that its data has in the file */
    int64_t etype_size;      /* in the file; at least 1 */
    struct datatype *etype, *filetype;
    const struct representation *representation;
};

/* The view that a file starts with. */
struct file_view view_of_bytes(void);
void view_release(struct file_view *view);

/* Refuses a part of the stream that would lie outside any file. The others need that checked. */
int view_check_range(const struct file_view *view, int64_t position, int64_t size);

int64_t view_offset(const struct file_view *view, int64_t position);

/* Whether each byte of this part of the stream lies after the one before it. */
bool view_ascends(const struct file_view *view, int64_t position, int64_t size);

/* In a part that ascends: how many of its bytes lie before an offset. */
int64_t view_bytes_before(const struct file_view *view, int64_t position, int64_t size,
                          int64_t offset);

/* About how many runs of the file this much of the stream covers. */
int64_t view_runs(const struct file_view *view, int64_t size);

/* The buffer address at which the view's layout finds `data`, a copy of the file from `offset`
 * on. */
static inline void *view_buffer(const struct file_view *view, const void *data, int64_t offset)
{
    return (void *)((uintptr_t)data - offset + view->displacement);
}

/* The position of an offset in etypes, as the program gives it. */
int view_position(const struct file_view *view, int64_t etypes, int64_t *position);

/* The position of the first etype that starts at or after the end of a file of this size. */
int64_t view_end(const struct file_view *view, int64_t file_size);
