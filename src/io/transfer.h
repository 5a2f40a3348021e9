/* The one path of all reads and writes: check, place in the view, convert, move. */
#pragma once

#include "io/file.h"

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
