/* What the generated entry points are made of. Each has this shape:
 *
 *     entry_begin(name, return address);
 *     STEP(a check or conversion of one argument); ...
 *     error = weft_function(...);
 *     ... write the outputs ...
 * done:
 *     return entry_end(error, whose handler takes it);
 *
 * One that needs less than the global lock begins with entry_begin_unlocked, and locks after the
 * checks, which read only what does not change.
 */
#pragma once

#include "accelerator/address.h"
#include "accelerator/classify.h"
#include "api/arrays.h"
#include "api/buffers.h"
#include "api/callbacks.h"
#include "api/handles.h"
#include "api/status.h"
#include "api/test_all.h"
#include "api/values.h"
#include "api/wait_any.h"
#include "diagnostics/call_arguments.h"
#include "diagnostics/current_call.h"
#include "diagnostics/instrumentation.h"
#include "p2p/matching/message.h"
#include "p2p/spread.h"
#include "progress/global_lock.h"
#include "rma/window_comm.h"
#include "tools/check/check.h"
#include "tools/profile/traffic.h"

#define STEP(step)                                                                                 \
    do {                                                                                           \
        error = (step);                                                                            \
        if (UNLIKELY(error))                                                                       \
            goto done;                                                                             \
    } while (0)

/* A buffer that the call does not use may have any address, even one that looks tagged. No memory
 * is there, so any other address serves as well. */
#define DROP_STRAY_TAG(buffer)                                                                     \
    do {                                                                                           \
        if (UNLIKELY(!is_ordinary_address(buffer)) && is_on_device(buffer))                        \
            (buffer) = NULL;                                                                       \
    } while (0)

/* Gives a buffer's address the tag of its memory. */
#define CLASSIFY(buffer, call)                                                                     \
    do {                                                                                           \
        if (UNLIKELY(driver_may_be_loaded())) {                                                    \
            struct classified classified = (call);                                                 \
            STEP(classified.error);                                                                \
            (buffer) = classified.address;                                                         \
        }                                                                                          \
    } while (0)

/* How a hot entry point begins. Its slow path is an ordinary entry point, which refuses the call if
 * MPI is not running and runs the instrumentation. So both cost the fast path this single test. */
#define SLOW_PATH_IF_NEEDED(call)                                                                  \
    do {                                                                                           \
        if (UNLIKELY(!atomic_load_explicit(&fast_path_enabled, memory_order_relaxed))) {           \
            current_call.caller = __builtin_return_address(0);                                     \
            return (call);                                                                         \
        }                                                                                          \
    } while (0)

/* A profiling library replaces MPI_x, and reaches Weft through PMPI_x. */
#define PROFILED(name) EXPORT __typeof__(P##name) name __attribute__((weak, alias("P" #name)))

COLD int refuse_not_running(void);

/* Passes an error to the handler of `owner`, releases the lock if it is held, and returns the ABI's
 * error code. OBJECT_REQUEST stands for the owner of the request that failed. */
COLD int entry_fail(int error, const char *name, enum object_kind kind, uintptr_t owner);

/* For MPI_T calls, which have no error handlers. */
int entry_end_tool(int error);

static ALWAYS_INLINE void entry_begin_unlocked(const char *name, const void *caller)
{
    current_call.name = name;
    current_call.caller = caller;
}

static ALWAYS_INLINE void entry_begin(const char *name, const void *caller)
{
    entry_begin_unlocked(name, caller);
    vcis_lock(ALL_VCIS);
}

/* The tools that look at every call keep all threads on the global lock. */
static ALWAYS_INLINE void entry_begin_for_tools(const char *name, const void *caller)
{
    entry_begin_unlocked(name, caller);
    if (UNLIKELY(instrumentation))
        vcis_lock(ALL_VCIS);
}

/* Where all requests are null any lock will do, and that of the thread's last call is likeliest to
 * be its own. */
static ALWAYS_INLINE void entry_lock_requests(vci_set needs)
{
    vcis_lock(LIKELY(needs)     ? needs
              : lock_self.needs ? lock_self.needs & -lock_self.needs
                                : vci_bit(0));
}

static ALWAYS_INLINE int check_running(void)
{
    if (UNLIKELY(!atomic_load_explicit(&mpi_is_running, memory_order_relaxed)))
        return error_nonzero(refuse_not_running());
    return 0;
}

ARGUMENT_CHECK int entry_end(int error, const char *name, enum object_kind kind, uintptr_t owner)
{
    if (UNLIKELY(error))
        return entry_fail(error, name, kind, owner);
    vci_unlock();
    return MPI_SUCCESS;
}

/* For a call whose core function may have taken a lock. */
static inline int entry_end_maybe_locked(int error, const char *name, enum object_kind kind,
                                         uintptr_t owner)
{
    return error || progress_held() ? entry_end(error, name, kind, owner) : MPI_SUCCESS;
}

static ALWAYS_INLINE int entry_end_unlocked(int error, const char *name, enum object_kind kind,
                                            uintptr_t owner)
{
    if (LIKELY(!error))
        return MPI_SUCCESS;
    entry_begin_unlocked(name, __builtin_return_address(0));
    return entry_fail(error, name, kind, owner);
}
