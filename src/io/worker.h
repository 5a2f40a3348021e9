/* A thread for each file that does the disk's part of nonblocking calls, so that neither the
 * program nor its other MPI calls wait for that. It starts with the first job.
 *
 * Jobs run in the order of their submission, and none needs another rank. The thread takes none of
 * Weft's locks and runs no callback. A task watches it, and keeps the rank from counting as idle.
 */
#pragma once

#include "accelerator/enqueue.h"
#include "io/file.h"
#include "progress/progress.h"

struct io_job {
    int (*run)(struct io_job *job);
    int error;           /* its result */
    bool is_pending;     /* until a poll has seen it end */
    struct task *waiter; /* is deferred then */
    struct list link, queue_link;
};

/* Whether moving so many bytes gains from the thread, or must come after what that has to do. */
bool io_worker_suits(const struct file *file, int64_t size);

/* Does nothing if the thread exists. */
int io_worker_start(struct file *file);

/* The caller keeps an operation pending until the job has ended (see request_detach). */
void io_worker_submit(struct file *file, struct io_job *job);

/* Waits for the jobs that have been submitted so far. */
void io_worker_wait(struct file *file);

/* Only when no job is pending. */
void io_worker_stop(struct file *file);

/* Copies to or from a device, for a job or for a call that has let go of the global lock. */
int io_copy_with_device(struct typed_data from, struct typed_data to, int64_t size);
