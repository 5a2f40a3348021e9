/* A device, as one context of the program sees it, and the work that Weft has queued on it.
 *
 * Work starts at once and ends in a later poll, so nobody waits for a device under a lock. While
 * any is pending, waits do not sleep and so are never taken for a deadlock. All state of this
 * folder is behind the main lock, which its functions take with `vci_upgrade`. */
#pragma once

#include "accelerator/address.h"
#include "accelerator/driver.h"
#include "base/list.h"

#include <stdatomic.h>

/* Transfers in the two directions can overlap, and neither holds up work within the device. */
enum queue_kind { QUEUE_TO_HOST, QUEUE_FROM_HOST, QUEUE_ON_DEVICE, QUEUE_KINDS };

/* So many bytes go to the host and back in the time that a shared device takes to change processes.
 */
enum { STAGED_WITHIN_A_TURN = 512 * KIB };

enum kernel_kind { KERNEL_MOVE, KERNEL_REDUCE, KERNEL_KINDS };

struct device_queue {
    struct device *device;
    void *stream;
    struct list pending; /* completions, in order */
};

struct device {
    unsigned index; /* in tags */
    void *context;
    _Atomic uint64_t context_id; /* 0 in a free record */
    uint64_t identity;           /* see struct driver */
    /* Pinned memory that goes with the context. That shows whether the context still exists, while
     * any use of a destroyed one's handle may crash. */
    struct allocation probe;
    struct device_queue queues[QUEUE_KINDS];
    bool is_shared; /* known to be, with another process, which takes turns with this one */
    void **spare_events;
    size_t spare_count, spare_capacity;
    /* Loaded when a buffer that may need one is classified. NULL if the driver has refused it. */
    void *kernels[KERNEL_KINDS];
    _Atomic bool has_tried[KERNEL_KINDS];
    _Atomic bool has_batches; /* of copies, so that contiguous buffers need a kernel too */
};

extern struct device devices[DEVICE_LIMIT];

/* The records from this one on have never been used. It is 0 until a call gets a device buffer. */
extern _Atomic unsigned device_count;

static ALWAYS_INLINE bool devices_are_in_use(void)
{
    return atomic_load_explicit(&device_count, memory_order_relaxed) > 0;
}

/* Whether the memory has been freed, by itself or with its context. Needs no lock. */
bool allocation_is_freed(const struct allocation *allocation);

/* These two need no lock. The second takes the global one unless the caller has a lock. */
struct device *device_find(uint64_t context_id);
int device_open(const struct allocation *allocation, struct device **device);

static inline struct device *device_of(const void *address)
{
    return &devices[device_index_of(address)];
}

/* The end of some work. The caller sets `done`, and keeps the record until that is called, which
 * happens in a poll and never in the call that starts the work. It has the global lock, and may
 * start other work, but not wait. */
struct device_completion {
    void (*done)(struct device_completion *completion, int error);
    struct list link;
    bool has_event; /* or else it ends with the next one that has */
    void *event;    /* NULL if that could not be recorded */
    int error, event_error;
};

/* Completes when all that is on the queue now has ended. `error` is that of queuing it, or 0. */
void device_queue_mark(struct device_queue *queue, struct device_completion *completion, int error);

/* Whether every completion has been called. */
bool devices_are_idle(void);

/* A completion that a call can wait for: start the work with `device_wait_begin(&wait)`. */
struct device_wait {
    struct device_completion completion;
    bool is_over;
    int error;
};

struct device_completion *device_wait_begin(struct device_wait *wait);

/* Polls, and lets others have the lock, until the work has ended. Returns its error. */
int device_wait_end(struct device_wait *wait);
