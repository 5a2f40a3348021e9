/* The one path of all reads and writes: check, place in the view, convert, move. */
#pragma once

#include "io/disk.h"

struct transfer_call {
    struct file *file;
    bool writes, collective;
    enum placement placement;
    int64_t offset; /* in etypes */
    void *buffer;
    int64_t count;
    struct datatype *type;
};

/* Gives the packed bytes that were moved. A rank whose arguments are wrong still takes part in a
 * collective call, with no data, so that the others do not hang. */
int file_transfer(const struct transfer_call *call, int64_t *bytes);

/* A call that has its place in the file, and its data in the file's representation. */
struct placed_call {
    struct transfer_call call;
    struct access access;
    int64_t advance; /* of the individual pointer */
    void *staged;
};

/* What comes before and after the moving. Conclude also after an error, which leaves an empty
 * access. `bytes` are those moved in the file, and become those of the program's buffer. */
int transfer_prepare(const struct transfer_call *call, struct placed_call *placed);
int transfer_conclude(struct placed_call *placed, int error, int64_t *bytes);
