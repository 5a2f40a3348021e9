/* The common path of all reads and writes: check, position in the view, convert, move. */
#pragma once

#include "io/disk.h"

struct io_call {
    struct file *file;
    bool writes, collective;
    enum io_positioning positioning;
    int64_t offset; /* in etypes */
    void *buffer;
    int64_t count;
    struct datatype *type;
};

/* Gives the packed bytes that were moved. A rank whose arguments are wrong still takes part in a
 * collective call, with no data, so that the others do not hang. */
int file_transfer(const struct io_call *call, int64_t *bytes);

/* Whether the call may move data between ranks. The result is the same on all. */
bool file_transfer_may_exchange(const struct io_call *call);

/* A call that has its place in the file, and its data in the file's representation. */
struct io_prepared_call {
    struct io_call call;
    struct io_access access;
    int64_t advance; /* of the individual pointer */
    void *staged;
};

/* The steps before and after the data is moved. Call the second also after an error, which leaves
 * an empty access. `bytes` are those moved in the file, and become those of the program's
 * buffer. */
int file_transfer_prepare(const struct io_call *call, struct io_prepared_call *prepared);
int file_transfer_finish(struct io_prepared_call *prepared, int error, int64_t *bytes);

/* After a failure, so that a second try leaves no hole. Does nothing if a later call has moved the
 * individual pointer on. */
void file_transfer_restore_pointer(struct io_prepared_call *prepared);
