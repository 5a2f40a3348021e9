/* A schedule runs a plan: to its end at once, or in the background, once or many times. */
#pragma once

#include "coll/comm_state.h"
#include "coll/describe_wait.h"
#include "coll/saved_call.h"
#include "coll/shm/channel.h"
#include "diagnostics/instrumentation.h"

/* How often a receive looks for its flag, with a pause each time, before the schedule waits. If the
 * ranks are in step, the flags of a short collective come within a microsecond. */
enum { BLOCKING_LOOKS = 50, NONBLOCKING_LOOKS = 16 };

/* See coll/planner.h. */
enum planning_stage { PLANNED, SETS_UP_SHM, AWAITS_SHM, VOTES };

struct schedule {
    struct plan plan;
    struct comm *comm;
    struct collective_state *state;
    struct shm_signature signature;
    int local_tag;                   /* for an intercommunicator's own group */
    uint64_t hash, local_hash;       /* of the arguments; see coll/mismatch/digest.h */
    struct call_log_entry log_entry; /* what is the same each time */
    uintptr_t bases[SPAN_BORROWED + MOST_BORROWED];

    enum planning_stage planning;
    bool is_persistent, is_cached, in_use;
    bool any_order;  /* as it was at the call, for a plan that is made later */
    int64_t starts;  /* of a persistent one */
    uint32_t number; /* in the communicator's sequence, for a plan that is made later */
    struct coll_shm
        *own_shm;           /* of a persistent one; or else the communicator's, during its setup */
    struct saved_call call; /* unless it is blocking, planned and not cached */
    uintptr_t alias_distance; /* if it is cached: of two buffers in which its own blocks coincide */

    /* A run. */
    int next_step;
    int looks;
    int started, unfinished; /* messages: slots in use, and those that have not ended */
    int error;               /* the first */
    bool abandoned;          /* by an error after which the remaining steps make no sense */
    bool cancelled;          /* its open transfers have been cancelled */
    bool parked;             /* in the background, and only a message's end will resume it */
    struct reusable_buffer scratch, transfers;
    struct shm_transfer *shared; /* the open transfers in shared memory, in order */
    int shared_count, borrowed_count;
    struct shm_channel *borrowed[MOST_BORROWED];

    /* See coll/device/plan.h. */
    bool has_device_buffer;
    struct staging_block *device_scratch;
    struct reusable_buffer host_copies[2];

    /* In the background; see background.c. */
    struct tag_window_entry entries[2];
    int entry_count, starts_without_looks;
    bool is_queued;
    struct list link; /* in one of the state's lists */
    struct request *request;
    struct task task;
    void *pool_link;
};

static inline void *schedule_address(const struct schedule *schedule, struct span span)
{
    return (void *)(span.address + schedule->bases[span.base]);
}

/* NULL when memory has run out. The caller sets the tags (from the latest sequence numbers) and the
 * hashes, has it planned, and passes it to schedule_run or schedule_request, which own it from then
 * on. */
struct schedule *schedule_create(struct comm *comm);
void schedule_destroy(struct schedule *schedule);

/* For the plan that it has now. */
int schedule_reserve_memory(struct schedule *schedule);

/* The communicator's queue must be empty. */
int schedule_run(struct schedule *schedule);

/* A request that is not persistent is started. */
int schedule_request(struct schedule *schedule, bool persistent, struct request **request);

static inline bool schedules_are_drained(void *state)
{
    return list_is_empty(&((struct collective_state *)state)->queue);
}

/* Waits for the nonblocking collectives that use shared memory. */
static inline void schedules_drain(struct collective_state *state)
{
    if (UNLIKELY(!schedules_are_drained(state)))
        progress_wait(schedules_are_drained, describe_drain, state);
}

static inline struct schedule *schedule_first_queued(const struct collective_state *state)
{
    return CONTAINER_OF(state->queue.next, struct schedule, link);
}

/* The one that waits in the communicator's shared memory, or NULL. */
static inline struct schedule *schedule_in_shared_memory(const struct collective_state *state)
{
    struct schedule *schedule =
        list_is_empty(&state->queue) ? state->blocking : schedule_first_queued(state);
    return schedule && schedule->shared_count > 0 ? schedule : NULL;
}

/* Fails a running schedule. Touches no queue of messages until it resumes. */
void schedule_abandon(struct schedule *schedule, int error);

/* The rest is for the files that make up a schedule. */

void schedule_rewind(struct schedule *schedule);

/* Runs steps until it has to wait, and returns whether the schedule has ended. */
bool schedule_advance(struct schedule *schedule);

/* A progress_condition, for a schedule that has had to wait. */
bool schedule_can_resume(void *schedule);

/* The profiler counts only the time in progress_wait as waiting. */
static inline bool schedule_may_spin(void)
{
    return !this_job.oversubscribed && !instrumentation;
}

/* Only messages could meet those of another collective with the same tag (coll/tag_window.h). */
static inline bool schedule_needs_tags(const struct schedule *schedule)
{
    return schedule->plan.has_messages || schedule->planning != PLANNED;
}

static inline void schedule_put_away(struct schedule *schedule)
{
    schedule->in_use = false;
    if (!schedule->is_cached)
        schedule_destroy(schedule);
}

COLD void schedule_record_error(struct schedule *schedule, int error);
COLD int schedule_size_error(const struct plan_step *step, bool longer);
