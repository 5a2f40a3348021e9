/* The MPI calls that set and query the file pointers. */
#include "io/calls.h"
#include "io/nonblocking.h"
#include "io/shared_pointer.h"

static int find_position(struct file *file, int64_t current, int64_t offset, int whence,
                         int64_t *position)
{
    TRY(file_require_random_access(file));
    int64_t base = whence == WEFT_SEEK_CUR ? current : 0;
    if (whence == WEFT_SEEK_END) {
        int64_t size;
        TRY(weft_file_get_size(file, &size));
        base = view_end(&file->view, size);
    }
    base /= file->view.etype_size;
    return view_position(&file->view, base + MIN(offset, INT64_MAX - base), position);
}

int weft_file_seek(struct file *fh, int64_t offset, int whence)
{
    int64_t position;
    TRY(find_position(fh, fh->position, offset, whence, &position));
    fh->position = position;
    return 0;
}

static int move_shared_pointer(struct file *file, int64_t offset, int whence)
{
    int64_t position;
    TRY(shared_pointer_advance(file, 0, &position));
    TRY(find_position(file, position, offset, whence, &position));
    shared_pointer_set(file, position);
    return 0;
}

int weft_file_seek_shared(struct file *fh, int64_t offset, int whence)
{
    file_wait_all(fh);
    /* This also waits for every rank's earlier accesses. */
    TRY(file_require_same(fh->comm, offset, "offset"));
    return file_agree(fh->comm, fh->comm->rank == 0 ? move_shared_pointer(fh, offset, whence) : 0);
}

int weft_file_get_position(struct file *fh, int64_t *offset)
{
    TRY(file_require_random_access(fh));
    *offset = fh->position / fh->view.etype_size;
    return 0;
}

int weft_file_get_position_shared(struct file *fh, int64_t *offset)
{
    int64_t position;
    TRY(shared_pointer_advance(fh, 0, &position));
    *offset = position / fh->view.etype_size;
    return 0;
}
