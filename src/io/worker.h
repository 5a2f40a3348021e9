/* Threads that do the disk's part of nonblocking calls, so that neither the program nor its other
 * MPI calls wait for that. All files share a few of them, which start when they are needed.
 *
 * A file's jobs run in the order of their submission, and none needs another rank. A thread takes
 * none of Weft's locks and runs no callback. A task watches it, and keeps the rank from counting as
 * idle. */
#pragma once

#include "accelerator/enqueue.h"
#include "io/file.h"
#include "progress/progress.h"

struct io_job {
    int (*run)(struct io_job *job);
    int error;           /* its result */
    bool is_pending;     /* until a poll has seen it end */
    struct task *waiter; /* is deferred then */
    struct file *file;
    struct list link, queue_link;
};

/* Whether moving so many bytes gains from a thread, or must come after the file's jobs. */
bool io_worker_suits(const struct file *file, int64_t size);

/* Chooses the thread for the file's next job, and starts it if need be. */
int io_worker_start(struct file *file);

/* The caller keeps an operation pending until the job has ended (see request_detach). */
void io_worker_submit(struct file *file, struct io_job *job);

/* Waits for the file's jobs that have been submitted so far. */
void io_worker_wait(struct file *file);

/* Only when no file is open. */
void io_workers_stop(void);

/* Copies to or from a device, for a job or for a call that has let go of the global lock. */
int io_copy_with_device(struct typed_data from, struct typed_data to, int64_t size);
