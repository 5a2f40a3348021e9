#include "rma/offload_lock.h"

#include "base/clock.h"
#include "bootstrap/bootstrap.h"
#include "rma/early_frames.h"
#include "rma/lock.h"
#include "rma/lock_words.h"
#include "rma/wait_reasons.h"

#include <sched.h>

/* A drain word is the number of tickets served, and below it a phase: even ones are drains. */
enum { PHASE_BITS = 6, LAST_PHASE = 48 };

struct lock_request {
    struct rma_word_call call;
    enum rma_lock_kind kind;
    bool exclusive;
    struct rma_lock_turn turn;
};

static struct lock_request request_for(struct window *window, struct rma_peer *target,
                                       enum rma_lock_kind kind, enum rma_side side, bool exclusive)
{
    return (struct lock_request){.call = {.window = window, .target = target, .side = side},
                                 .kind = kind,
                                 .exclusive = exclusive};
}

static const struct rma_lock_words *own_words(const struct lock_request *request)
{
    return &request->call.seen.sides[request->call.side].locks[request->kind];
}

static const struct rma_lock_words *other_words(const struct lock_request *request)
{
    return &request->call.seen.sides[!request->call.side].locks[request->kind];
}

static uint64_t weight_of(bool exclusive)
{
    return exclusive ? UINT64_C(1) << 32 : 1;
}

static bool sees_conflict(const struct lock_request *request, bool is_counted)
{
    uint64_t own = own_words(request)->holders - (is_counted ? weight_of(request->exclusive) : 0);
    uint64_t other = other_words(request)->holders;
    uint64_t all = own + other;
    if (request->exclusive)
        return all != 0;
    return all >= weight_of(true) || (request->kind == ACCUMULATE_LOCK && other != 0);
}

static bool sees_queue(const struct lock_request *request)
{
    return own_words(request)->tickets != own_words(request)->served ||
           other_words(request)->tickets != other_words(request)->served;
}

static bool has_turn(const struct lock_request *request)
{
    return own_words(request)->served >= request->turn.own &&
           other_words(request)->served >= request->turn.other;
}

static int announce(struct lock_request *request)
{
    return rma_word_add_and_read(&request->call, &own_words(request)->holders,
                                 weight_of(request->exclusive));
}

static int withdraw(struct lock_request *request)
{
    return rma_word_add(&request->call, &own_words(request)->holders,
                        -weight_of(request->exclusive), NULL);
}

static int release(struct lock_request request)
{
    return rma_word_start_add(&request.call, &own_words(&request)->holders,
                              -weight_of(request.exclusive));
}

static int try_or_queue(struct lock_request *request, bool *is_held)
{
    TRY(announce(request));
    *is_held = !sees_conflict(request, true) && !sees_queue(request);
    if (*is_held)
        return 0;
    request->turn.other = other_words(request)->tickets;
    TRY(withdraw(request));
    return rma_word_add(&request->call, &own_words(request)->tickets, 1, &request->turn.own);
}

/* For a request in the queue, which has just read the block. */
static int try_in_turn(struct lock_request *request, bool *is_held)
{
    if (!has_turn(request) || sees_conflict(request, false))
        return 0;
    TRY(announce(request));
    *is_held = !sees_conflict(request, true);
    request->call.collisions += !*is_held;
    return *is_held ? rma_word_start_add(&request->call, &own_words(request)->served, 1)
                    : withdraw(request);
}

static int acquire(struct lock_request *request)
{
    bool is_held;
    TRY(try_or_queue(request, &is_held));
    while (!is_held) {
        TRY(rma_words_poll(&request->call));
        TRY(try_in_turn(request, &is_held));
    }
    return 0;
}

/* Drains are as in lock.c, but the bypassing ranks run them. Each times the phase that it sees, and
 * the first to find it over begins the next. They start afresh whenever the queue moves. */
static int is_draining(struct lock_request *request, bool *draining)
{
    const struct rma_lock_side *sides = request->call.seen.sides;
    struct rma_origin_state *out = &request->call.target->out;
    uint64_t first = (own_words(request)->served + other_words(request)->served + 1) << PHASE_BITS;
    uint64_t drain = MAX(first, MAX(sides[SIDE_CPU].drain, sides[SIDE_NIC].drain));
    uint64_t phase = drain % (1 << PHASE_BITS);
    int64_t now = clock_now(), length = (int64_t)FIRST_DRAIN << MIN(phase, LAST_PHASE) / 2;
    if (drain != out->drain) {
        out->drain = drain;
        out->drain_start = now;
    }
    *draining = phase % 2 == 0;
    if (now - out->drain_start < (*draining ? length : PAUSE_PER_DRAIN * length))
        return 0;
    *draining = true; /* until the next read shows the new phase */
    return rma_word_raise(&request->call, &sides[request->call.side].drain, drain + 1);
}

/* Lets the requests that were queued first go ahead, during drains only. It then counts as a holder
 * while it waits for an exclusive one, so that it comes next. */
static int acquire_bypassing(struct lock_request *request)
{
    TRY(announce(request));
    request->turn =
        (struct rma_lock_turn){own_words(request)->tickets, other_words(request)->tickets};
    if (!has_turn(request)) {
        TRY(withdraw(request));
        for (bool draining = true; draining && !has_turn(request);) {
            TRY(is_draining(request, &draining));
            if (draining)
                TRY(rma_words_poll(&request->call));
        }
        TRY(announce(request));
    }
    request->call.describe = rma_describe_lock_wait;
    while (sees_conflict(request, true))
        TRY(rma_words_poll(&request->call));
    return 0;
}

int rma_offload_lock(struct window *window, struct rma_peer *target, bool may_bypass)
{
    target->out.lock_side = rma_side_for(target);
    struct lock_request request =
        request_for(window, target, EPOCH_LOCK, target->out.lock_side, target->exclusive);
    if (may_bypass)
        return acquire_bypassing(&request);
    request.call.describe = rma_describe_lock_wait;
    return acquire(&request);
}

int rma_offload_unlock(struct window *window, struct rma_peer *target)
{
    return release(
        request_for(window, target, EPOCH_LOCK, target->out.lock_side, target->exclusive));
}

int rma_accumulate_lock(struct window *window, struct rma_peer *target, enum rma_side side,
                        bool exclusive)
{
    struct lock_request request = request_for(window, target, ACCUMULATE_LOCK, side, exclusive);
    return acquire(&request);
}

int rma_accumulate_unlock(struct window *window, struct rma_peer *target, enum rma_side side,
                          bool exclusive)
{
    return release(request_for(window, target, ACCUMULATE_LOCK, side, exclusive));
}

/* Its steps neither wait nor fail. */
static struct lock_request own_request(struct window *window)
{
    return request_for(window, &window->self, ACCUMULATE_LOCK, SIDE_CPU, true);
}

static enum task_outcome await_own_lock(struct task *task)
{
    struct window *window = CONTAINER_OF(task, struct window, own_lock.task);
    struct lock_request request = own_request(window);
    request.turn = window->own_lock.turn;
    (void)rma_words_read(&request.call);
    (void)try_in_turn(&request, &window->own_lock.is_held);
    if (!window->own_lock.is_held) {
        if (this_job.oversubscribed)
            sched_yield();
        return TASK_ADVANCED;
    }
    rma_handle_locked_out_frames(window);
    window->own_lock.is_held = false;
    rma_own_accumulate_unlock(window);
    return TASK_FINISHED;
}

bool rma_own_accumulate_lock_try(struct window *window)
{
    struct rma_own_lock *lock = &window->own_lock;
    if (lock->is_held || lock->task.queued)
        return lock->is_held;
    struct lock_request request = own_request(window);
    bool is_held = false;
    (void)try_or_queue(&request, &is_held);
    if (is_held)
        return true;
    lock->turn = request.turn;
    lock->task = (struct task){.run = await_own_lock, .needs = vci_bit(window->comm->vci)};
    progress_defer(&lock->task);
    return false;
}

void rma_own_accumulate_unlock(struct window *window)
{
    if (!window->own_lock.is_held)
        (void)release(own_request(window));
}

static void describe_fence_wait(const struct window *window, const struct rma_peer *target,
                                struct wait_reason *reason)
{
    rma_describe_call_wait(window, target, "MPI_Win_fence", reason);
}

int rma_offload_await_fence(struct window *window, struct rma_peer *target)
{
    if (LIKELY(target->route->fences_seen >= window->fence_to_announce))
        return 0;
    struct rma_word_call call = {
        .window = window, .target = target, .describe = describe_fence_wait};
    TRY(rma_words_read(&call));
    while (call.seen.fences < window->fence_to_announce)
        TRY(rma_words_poll(&call));
    target->route->fences_seen = call.seen.fences;
    return 0;
}
