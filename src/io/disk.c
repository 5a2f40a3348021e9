#include "io/disk.h"

#include "io/worker.h"
#include "p2p/request/request.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PIECE_SIZE = MIB,             /* of the buffers for scattered data */
    LOCAL_PIECE_SIZE = 128 * KIB, /* stays in the CPU's cache, where calls are cheap */
    RUN_BATCH = 128,
    SIEVE_PERIOD = 8 * KIB /* reading this much too much costs about as much as one more call */
};

int disk_write(struct file *file, const void *data, int64_t size, int64_t offset)
{
    file->unflushed = true;
    for (int64_t done = 0; done < size;) {
        ssize_t written =
            pwrite(file->descriptor, (const char *)data + done, size - done, offset + done);
        if (written > 0)
            done += written;
        else if (written == 0 || errno != EINTR)
            return file_fail(file->name, "write to", written ? errno : ENOSPC);
    }
    return 0;
}

int disk_read(const struct file *file, void *data, int64_t size, int64_t offset, int64_t *done)
{
    for (*done = 0; *done < size;) {
        ssize_t got = pread(file->descriptor, (char *)data + *done, size - *done, offset + *done);
        if (got == 0)
            break;
        if (got > 0)
            *done += got;
        else if (errno != EINTR)
            return file_fail(file->name, "read", errno);
    }
    return 0;
}

/* Unlike fstat, this knows the size of a device. On NFS it is up to date only under a lock. */
static int find_end(const struct file *file, int64_t *size)
{
    *size = lseek(file->descriptor, 0, SEEK_END);
    return *size < 0 ? file_fail(file->name, "get the size of", errno) : 0;
}

int disk_size(struct file *file, int64_t *size)
{
    /* The kind of lock must be one that the descriptor allows. */
    TRY(disk_lock(file, file->amode & WEFT_MODE_WRONLY, 0, 0));
    int error = find_end(file, size);
    KEEP_FIRST(error, disk_unlock(file));
    return error;
}

/* Returns 0 or the system's error number. */
static int reserve_room(int descriptor, int64_t old_size, int64_t size)
{
    int failure = size > 0 ? posix_fallocate(descriptor, 0, size) : 0;
    /* Where the file system cannot do it, libc writes to each block. It reads the old ones first,
     * which a write-only descriptor does not allow. */
    if (failure == EBADF)
        return size > old_size ? posix_fallocate(descriptor, old_size, size - old_size) : 0;
    return failure;
}

/* The size is fetched also for truncation, which an NFS client skips if its cached size fits. */
static int resize(struct file *file, int64_t size, bool reserve)
{
    int64_t old_size;
    TRY(find_end(file, &old_size));
    file->unflushed = true;
    int failure;
    do {
        if (reserve)
            failure = reserve_room(file->descriptor, old_size, size);
        else
            failure = ftruncate(file->descriptor, size) == 0 ? 0 : errno;
    } while (failure == EINTR);
    return failure ? file_fail(file->name, reserve ? "reserve room for" : "resize", failure) : 0;
}

int disk_resize(struct file *file, int64_t size, bool reserve)
{
    TRY(disk_lock(file, true, 0, 0));
    int error = resize(file, size, reserve);
    KEEP_FIRST(error, disk_unlock(file));
    return error;
}

int disk_flush(struct file *file)
{
    file->unflushed = false;
    /* EINVAL is from a device that has nothing to flush. */
    if (TEMP_FAILURE_RETRY(fsync(file->descriptor)) == 0 || errno == EINVAL)
        return 0;
    file->unflushed = true;
    return file_fail(file->name, "flush", errno);
}

int disk_write_runs(struct file *file, struct iovec *runs, int count, const char *data)
{
    int64_t stored = 0;
    if (file_mapping_suits(&file->mapping, runs, count)) {
        const struct iovec *last = &runs[--count];
        const char *last_data = data;
        for (int index = 0; index < count; index++)
            last_data += runs[index].iov_len;
        TRY(disk_write(file, last_data, (int64_t)last->iov_len, (int64_t)last->iov_base));
        stored = file_mapping_store(&file->mapping, file->descriptor, runs, count, data);
        if (data + stored == last_data)
            return 0;
    }
    for (const struct iovec *run = runs; run < runs + count; data += run++->iov_len) {
        stored -= (int64_t)run->iov_len;
        if (stored < 0)
            TRY(disk_write(file, data, (int64_t)run->iov_len, (int64_t)run->iov_base));
    }
    return 0;
}

static int write_packed(const struct io_access *access, int64_t position, const char *data,
                        int64_t size, int64_t *done)
{
    const struct file_view *view = &access->file->view;
    for (*done = 0; *done < size;) {
        struct iovec runs[IOV_MAX];
        int count = IOV_MAX;
        int64_t listed = datatype_to_iovec(view->layout, (void *)view->displacement,
                                           position + *done, size - *done, runs, &count);
        TRY(disk_write_runs(access->file, runs, count, data + *done));
        *done += listed;
    }
    return 0;
}

/* Reads `size` packed bytes with one call for each run of the file. */
static int read_runs(const struct io_access *access, int64_t position, char *data, int64_t size,
                     int64_t *done)
{
    const struct file_view *view = &access->file->view;
    for (*done = 0; *done < size;) {
        struct iovec runs[RUN_BATCH];
        int count = RUN_BATCH;
        datatype_to_iovec(view->layout, (void *)view->displacement, position + *done, size - *done,
                          runs, &count);
        for (const struct iovec *run = runs; run < runs + count; run++) {
            int64_t length = (int64_t)run->iov_len, got;
            TRY(disk_read(access->file, data + *done, length, (int64_t)run->iov_base, &got));
            *done += got;
            if (got < length)
                return 0;
        }
    }
    return 0;
}

/* Data sieving: reads whole ranges of the file, holes included, and picks out the view's bytes. */
static int sieve(const struct io_access *access, int64_t position, char *data, int64_t size,
                 int64_t *done)
{
    const struct file_view *view = &access->file->view;
    int64_t end = view_offset(view, position + size - 1) + 1;
    int64_t most = access->file->local ? LOCAL_PIECE_SIZE : PIECE_SIZE;
    char *range = malloc(MIN(end - view_offset(view, position), most));
    if (!range)
        return fail_no_memory("reading a file");
    int error = 0;
    bool more = true;
    for (*done = 0; more && *done < size;) {
        int64_t offset = view_offset(view, position + *done), got;
        int64_t wanted = MIN(end - offset, most);
        error = disk_read(access->file, range, wanted, offset, &got);
        int64_t piece = view_bytes_before(view, position + *done, size - *done, offset + got);
        datatype_pack(view->layout, view_buffer(view, range, offset), position + *done,
                      data + *done, piece);
        *done += piece;
        more = got == wanted;
    }
    free(range);
    return error;
}

static int move_packed(const struct io_access *access, int64_t position, char *data, int64_t size,
                       int64_t *done)
{
    const struct file_view *view = &access->file->view;
    if (view->layout->contiguous) {
        int64_t offset = view->displacement + view->layout->true_lower_bound + position;
        if (!access->writes)
            return disk_read(access->file, data, size, offset, done);
        TRY(disk_write(access->file, data, size, offset));
        *done = size;
        return 0;
    }
    if (access->writes)
        return write_packed(access, position, data, size, done);
    int64_t runs = view_runs(view, size);
    if (runs > 2 && view_ascends(view, position, size) &&
        (view_offset(view, position + size - 1) - view_offset(view, position)) / runs <=
            SIEVE_PERIOD)
        return sieve(access, position, data, size, done);
    return read_runs(access, position, data, size, done);
}

bool io_access_is_plain(const struct io_access *access)
{
    return access->type->contiguous && !is_on_device(access->buffer);
}

int io_access_copy(const struct io_access *access, int64_t offset, char *packed, int64_t size)
{
    if (size == 0)
        return 0;
    if (is_on_device(access->buffer)) {
        struct typed_data own = {access->type, access->buffer, offset};
        return access->writes ? io_copy_with_device(own, typed_bytes(packed), size)
                              : io_copy_with_device(typed_bytes(packed), own, size);
    }
    if (access->writes)
        datatype_pack(access->type, access->buffer, offset, packed, size);
    else
        datatype_unpack(access->type, access->buffer, offset, packed, size);
    return 0;
}

/* A copy waits for a poll, which a call that waits for the lock does not make. So only atomic mode,
 * which must, holds the lock over the copies of a device's buffer. */
static bool locks_each_piece(const struct io_access *access)
{
    return is_on_device(access->buffer) && !access->file->atomic;
}

static int lock_view(const struct io_access *access, int64_t position, int64_t size)
{
    const struct file_view *view = &access->file->view;
    int64_t start = 0, end = 0;
    if (view_ascends(view, position, size)) {
        start = view_offset(view, position);
        end = view_offset(view, position + size - 1) + 1;
    }
    return disk_lock(access->file, access->writes, start, end - start);
}

static int move_piece(const struct io_access *access, int64_t position, char *data, int64_t size,
                      int64_t *done)
{
    if (!locks_each_piece(access))
        return move_packed(access, position, data, size, done);
    TRY(lock_view(access, position, size));
    int error = move_packed(access, position, data, size, done);
    KEEP_FIRST(error, disk_unlock(access->file));
    return error;
}

static int move(const struct io_access *access, int64_t *done)
{
    if (io_access_is_plain(access))
        return move_packed(access, access->position, datatype_start(access->type, access->buffer),
                           access->size, done);
    char *packed = malloc(MIN(access->size, PIECE_SIZE));
    if (!packed)
        return fail_no_memory("packing a file's data");
    int error = 0;
    for (bool more = true; more && *done < access->size;) {
        int64_t piece = MIN(access->size - *done, PIECE_SIZE), moved = 0;
        if (access->writes)
            error = io_access_copy(access, *done, packed, piece);
        if (!error)
            error = move_piece(access, access->position + *done, packed, piece, &moved);
        if (!access->writes)
            KEEP_FIRST(error, io_access_copy(access, *done, packed, moved));
        *done += moved;
        more = !error && moved == piece;
    }
    free(packed);
    return error;
}

/* These locks belong to the open file, so closing another descriptor does not drop them. */
static int set_lock(const struct file *file, struct flock *lock)
{
    while (fcntl(file->descriptor, F_OFD_SETLKW, lock) != 0)
        if (errno != EINTR)
            return file_fail(file->name, "lock, as atomic mode and NFS need,", errno);
    return 0;
}

/* Without a lock, an NFS client reads from a stale cache, and widens a write to whole pages, over
 * the bytes of other hosts. */
static bool needs_locks(const struct file *file)
{
    return file->atomic || (file->on_nfs && !file->direct);
}

int disk_lock(struct file *file, bool writes, int64_t offset, int64_t size)
{
    if (!needs_locks(file))
        return 0;
    pthread_mutex_lock(&file->atomic_lock);
    int error = set_lock(file, &(struct flock){.l_type = writes ? F_WRLCK : F_RDLCK,
                                               .l_whence = SEEK_SET,
                                               .l_start = offset,
                                               .l_len = size});
    if (error)
        pthread_mutex_unlock(&file->atomic_lock);
    return error;
}

int disk_unlock(struct file *file)
{
    if (!needs_locks(file))
        return 0;
    int error = set_lock(file, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    pthread_mutex_unlock(&file->atomic_lock);
    return error;
}

int disk_access(const struct io_access *access, int64_t *done)
{
    *done = 0;
    if (access->size == 0)
        return 0;
    if (!needs_locks(access->file) || locks_each_piece(access))
        return move(access, done);
    TRY(lock_view(access, access->position, access->size));
    int error = move(access, done);
    KEEP_FIRST(error, disk_unlock(access->file));
    return error;
}
