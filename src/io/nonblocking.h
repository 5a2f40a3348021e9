/* Reads and writes that outlive their call. Tasks take their steps (io/two_phase.h), and a thread
 * does their work (io/worker.h).
 *
 * A file's collective accesses run one after the other, so all ranks start the collectives on its
 * communicator in the same order. Every other collective call on the file therefore waits for the
 * pending ones first. An independent access never waits for them, as they need other ranks. */
#pragma once

#include "io/transfer.h"
#include "p2p/request/request.h"

/* Never waits. A rank whose arguments are wrong gets the error at once, and still takes part. */
int file_start_collective(const struct io_call *call, struct request **request);

/* For a call that exchanges no data with other ranks. If the first says no, use file_transfer. A
 * collective call waits for other ranks wherever it would in that. */
bool file_can_start_alone(const struct io_call *call);
int file_start_alone(const struct io_call *call, struct request **request);

void file_wait_collectives(struct file *file);

/* For a call that changes what pending accesses use, or depends on what they do. */
void file_wait_all(struct file *file);

/* For the call that tells the program how such a request has ended. */
void file_report_outcome(struct request *request);
