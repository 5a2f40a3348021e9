/* A stand-in for libcuda.so.1 that is as demanding as the driver's documentation allows. Where that
 * gives an error, so does the stand-in. Where it leaves the result undefined, the process ends with
 * a message. docs/internals/testing.md lists the rules and the settings.
 *
 * One lock guards all of it. */
#pragma once

#include "check.h"
#include "cuda_driver.h"

#include <sys/types.h>

#pragma GCC visibility push(default)
CUDA_CALLS(CUDA_PROTOTYPE)
extern const struct standin_controls standin_controls;
#pragma GCC visibility pop

/* calls.c: what every call does */

enum needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };

/* Begins each call. Counts it, returns if it is refused, and holds the lock until it ends. */
#define CALL(needs)                                                                                \
    static struct call *this_call;                                                                 \
    __attribute__((cleanup(call_end))) CUresult refusal = call_begin(&this_call, __func__, needs); \
    if (refusal)                                                                                   \
    return refusal

struct call;
CUresult call_begin(struct call **call, const char *name, enum needs needs);
void call_end(const CUresult *refusal);

/* Tells that the call may wait for the device. Lets go of the lock for a while. */
void call_waits(void);

__attribute__((format(printf, 1, 2))) _Noreturn void misuse(const char *format, ...);

bool work_is_held(void);

extern int device_count;
extern struct totals {
    uint64_t work, waits, pending, mappings, bytes;
} totals;

/* contexts.c */

enum { MOST_DEVICES = 8 };

struct CUctx_st {
    uint64_t id; /* 0 while it is not active. A primary context gets a new one each time. */
    CUdevice device;
    unsigned flags;
    int retained;
    CUstream legacy_stream;
};

/* How each stream, event, module and function begins. None is ever freed, so misuse shows. */
struct object {
    CUcontext context;
    uint64_t context_id; /* 0 once it is destroyed */
};

/* The calling thread's, or NULL. */
CUcontext current_context(void);

/* Zeroed, and owned by `context`. */
void *object_create(CUcontext context, size_t size);
void object_check(const void *object, const char *what);
void object_check_current(const void *object, const char *what);

/* address_space.c */

enum range_kind {
    RANGE_DEVICE,
    RANGE_MANAGED,
    RANGE_PINNED,
    RANGE_POOL,
    RANGE_MAPPED,
    RANGE_IMPORTED
};

/* Where memory lies in a process's memfd. No place is used twice. */
struct backing {
    int descriptor;
    off_t offset;
};

struct range {
    uintptr_t start;
    size_t size;
    uint64_t id;
    enum range_kind kind;
    CUcontext context; /* NULL for pool and mapped memory */
    CUdevice device;
    struct backing backing;
    bool has_no_access, syncs_copies;
    struct export *export; /* ipc.c */
    int opens;             /* of an imported one */
};

enum { PAGE = 4096 * 16 }; /* a multiple of every CPU's, and the granule of cuMemMap */

static inline size_t whole_pages(size_t size)
{
    return (size + PAGE - 1) / PAGE * PAGE;
}

void address_space_create(void);

/* The lowest free addresses, so they are soon used again. 0 if there are none. */
uintptr_t addresses_take(size_t size);
void addresses_give(uintptr_t start);
bool addresses_find(uintptr_t address, uintptr_t *start, size_t *size);

struct backing backing_create(size_t size);
void backing_discard(struct backing backing, size_t size);

/* Maps the backing, unless the memory is adopted, and gives the range a new id. */
struct range *range_add(struct range range);
void range_remove(struct range *range);
void range_expose(const struct range *range);
struct range *range_find(uintptr_t address);
/* The lowest that starts above `address`, or NULL. */
struct range *range_after(uintptr_t address);

/* Where the stand-in itself reaches an address of a range. */
char *hidden_address(uintptr_t address);

extern uint64_t newest_range_id;

/* Whether it is ordinary memory of the host. */
bool is_pageable(uintptr_t address);

/* The first of the ranges that hold all these bytes, and have done so since `newest_range_id` was
 * `known_id`. `what` names the access in the message if there are none. */
struct range *range_check(uintptr_t address, size_t size, uint64_t known_id, const char *what);

/* memory.c */

void memory_free_all(CUcontext context);

/* ipc.c */

/* Of a range that is freed. Says whether a peer still maps its memory. */
bool export_end(struct range *range);
void import_end(struct range *range);

/* streams.c */

struct work {
    void (*run)(struct work *work);
    struct work *next;
    CUcontext context;
    uint64_t due;      /* how often its stream must have been polled */
    uint64_t known_id; /* `newest_range_id` when it was queued */
};

/* Checks a stream of the current context, and replaces the legacy stream's two names. */
CUstream stream_resolve(CUstream stream);

/* `work` begins a block of the heap, which is freed once it has run. */
void stream_add(CUstream stream, struct work *work);
void stream_finish(CUstream stream);
void streams_finish_all(CUcontext context);
void legacy_streams_finish(CUdevice device);
