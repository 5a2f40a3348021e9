/* Nonblocking collective reads and writes. A file's accesses run one after the other, as tasks, so
 * all ranks start the collectives on its communicator in the same order. Every other collective
 * call on the file therefore waits for the pending ones first. */
#pragma once

#include "io/transfer.h"
#include "p2p/request/request.h"

/* Never waits. A rank whose arguments are wrong gets the error at once, and still takes part. */
int file_start_collective(const struct io_call *call, struct request **request);

void file_wait_collectives(struct file *file);
