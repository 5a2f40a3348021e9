/* Independent I/O with POSIX calls, and data sieving. These calls block, so all of them are made
 * without the global lock, and they touch nothing that it protects. */
#pragma once

#include "io/file.h"

/* A part of the view's stream, and the buffer whose packed bytes it is. */
struct io_access {
    struct file *file;
    bool writes;
    int64_t position, size;
    void *buffer;
    struct datatype *type;
};

/* Whether the buffer's packed bytes lie in one run of the host's memory. */
bool io_access_is_plain(const struct io_access *access);

/* Packs `size` bytes of the buffer, from `offset` on, for a write; for a read it unpacks them. */
int io_access_copy(const struct io_access *access, int64_t offset, char *packed, int64_t size);

/* Both go on after a short transfer. A read stops at the end of the file. */
int disk_write(struct file *file, const void *data, int64_t size, int64_t offset);
int disk_read(const struct file *file, void *data, int64_t size, int64_t offset, int64_t *done);

/* Writes packed data to at most IOV_MAX runs, whose bases are offsets in the file. */
int disk_write_runs(struct file *file, struct iovec *runs, int count, const char *data);

int disk_size(struct file *file, int64_t *size);

/* Sets the size or, with `reserve`, makes sure of room for that many bytes. */
int disk_resize(struct file *file, int64_t size, bool reserve);

/* Returns when this host's writes are on the storage device. */
int disk_flush(struct file *file);

/* Bracket reads or writes of a range, in atomic mode and on NFS; elsewhere they do nothing. A size
 * of 0 reaches beyond the end of the file. */
int disk_lock(struct file *file, bool writes, int64_t offset, int64_t size);
int disk_unlock(struct file *file);

/* Does the whole access, atomically if the file says so. Writes nothing outside the view. */
int disk_access(const struct io_access *access, int64_t *done);
