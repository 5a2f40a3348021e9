#include "rma/lock_words.h"

#include "base/clock.h"
#include "base/parameter.h"
#include "progress/cpu_contention.h"
#include "progress/progress_thread.h"
#include "rma/protocol.h"
#include "rma/wait_reasons.h"

enum {
    WORD_COUNT = sizeof(struct rma_lock_block) / sizeof(uint64_t),
    MOST_DOUBLINGS = 6, /* of the pause after a collision */
    WAIT_PER_PAUSE = 8, /* a pause is at most this part of the time without a change */
    LONGEST_PAUSE = 20 * MILLISECOND,
    NAP = 100 * MICROSECOND,
    TIME_BEFORE_NAPS = 500 * MICROSECOND,
    IDLE_TESTS_BEFORE_NAPS = 64, /* so that a rank that serves others stays awake */
};

enum rma_side rma_side_for(const struct rma_peer *target)
{
    return !target->lock_block && rma_route_locks_by_nic(target->route) ? SIDE_NIC : SIDE_CPU;
}

static uint64_t load(const uint64_t *word)
{
    return atomic_load((const _Atomic uint64_t *)word);
}

static void add_part(struct rma_lock_side *sum, const struct rma_lock_side *part)
{
    for (int kind = 0; kind < LOCK_KINDS; kind++) {
        sum->locks[kind].holders += load(&part->locks[kind].holders);
        sum->locks[kind].tickets += load(&part->locks[kind].tickets);
        sum->locks[kind].served += load(&part->locks[kind].served);
    }
    uint64_t drain = load(&part->drain);
    sum->drain = MAX(sum->drain, drain);
}

static void read_state(const struct rma_lock_block *block, struct rma_lock_state *state)
{
    *state = (struct rma_lock_state){.fences = load(&block->fences)};
    uint64_t parts = PART_FIRST_SLOT + load(&block->slots_used);
    add_part(&state->sides[SIDE_CPU], &block->cpu);
    for (uint64_t part = 0; part < parts; part++)
        add_part(&state->sides[SIDE_NIC], &block->nic[part]);
}

static uint64_t update_by_cpu(struct rma_lock_block *block, const struct rma_word_header *update)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)block + update->word;
    uint64_t found = update->expected;
    if (update->action == WORD_ADD)
        return atomic_fetch_add(word, update->operand);
    if (update->action == WORD_COMPARE_SWAP)
        atomic_compare_exchange_strong(word, &found, update->operand);
    return found;
}

int rma_word_handle_request(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                            const struct rma_word_header *header)
{
    struct rma_lock_state copy;
    struct rma_lock_block *block = window->self.lock_block;
    if (!block || header->word >= WORD_COUNT)
        return am_malformed(peer, "an update of a lock that the window does not have");
    struct rma_word_header reply = {rma_header_for(window, origin),
                                    .operand = update_by_cpu(block, header)};
    read_state(block, &copy);
    progress_held()->steps += header->action != WORD_READ; /* for the deadlock detector */
    return am_send(peer, rma_kinds.word_reply, &reply,
                   &(struct am_payload){.buffer = &copy, .size = sizeof copy}, 0);
}

int rma_word_handle_reply(struct rma_peer *target, struct weft_peer *peer,
                          const struct rma_word_header *header, const void *data, size_t size)
{
    struct rma_word_call *call = target->route ? target->route->word_call : NULL;
    if (!call || size != sizeof call->seen)
        return am_malformed(peer, "an answer that fits no update of a lock");
    memcpy(&call->seen, data, size);
    call->previous = header->operand;
    call->outcome = OUTCOME_DONE;
    target->route->word_call = NULL;
    return 0;
}

/* A rank that has been idle for the deadlock delay changed its words before a read that began
 * within half of that. Only such a read shows that the caller is stuck. */
static void describe_polling(void *argument, struct wait_reason *reason)
{
    const struct rma_word_call *call = argument;
    reason->blocks = true;
    reason->under_way |= !call->describe || clock_now() - call->read_time >
                                                parameters.deadlock_delay * MILLISECOND / 2;
    (call->describe ? call->describe : rma_describe_answer_wait)(call->window, call->target,
                                                                 reason);
}

/* Where CPUs are short, the holder may need this one, and a yield would cost a whole time slice.
 * Only a nap frees the VCI, and the turn may be that of a thread which waits for it. */
static bool should_nap(const struct rma_word_call *call)
{
    if (biased_lock_is_wanted(&progress_held()->lock))
        return true;
    unsigned idle_tests = progress_held()->idle_tests;
    if (this_job.oversubscribed || cpu_is_contended)
        return idle_tests > 0;
    return idle_tests >= IDLE_TESTS_BEFORE_NAPS &&
           clock_now() - call->change_time >= TIME_BEFORE_NAPS;
}

static void test_and_nap(progress_condition *condition, struct rma_word_call *call)
{
    if (progress_test(condition, describe_polling, call) || !should_nap(call))
        return;
    vci_set needs = vci_pause();
    nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    vci_resume(needs);
}

/* Any other kind of wait would end the idle period of a caller that polls. */
static void wait_until(progress_condition *condition, struct rma_word_call *call)
{
    while (call->is_polling && !condition(call))
        test_and_nap(condition, call);
    if (!condition(call))
        progress_wait(condition, rma_describe_rdma_wait, call);
}

static bool has_ended(void *call)
{
    return ((struct rma_word_call *)call)->outcome != OUTCOME_PENDING;
}

static bool has_reply(void *argument)
{
    const struct rma_word_call *call = argument;
    return has_ended(argument) || call->target->route->error;
}

static bool may_send(void *argument)
{
    const struct rma_route *route = ((struct rma_word_call *)argument)->target->route;
    return !route->word_call || route->error;
}

static int call_target(struct rma_word_call *call, struct rma_word_header header)
{
    struct weft_peer *peer;
    struct rma_route *route = call->target->route;
    wait_until(may_send, call);
    TRY(route->error);
    TRY(rma_peer_connect(call->window, call->target, &peer));
    header.window = rma_header_for(call->window, call->target);
    TRY(am_send(peer, rma_kinds.word, &header, NULL, 0));
    route->word_call = call;
    call->outcome = OUTCOME_PENDING;
    wait_until(has_reply, call);
    if (route->word_call == call)
        route->word_call = NULL;
    return route->error;
}

/* It takes all slots, used or not, as a NIC need not read their count first. */
static NOINLINE int read_by_nic(struct rma_word_call *call)
{
    struct rma_route *route = call->target->route;
    struct rma_lock_block copy;
    unsigned slots = route->lock_slot ? rma_lock_slot_limit(call->window) : 0;
    size_t size = (size_t)((char *)(copy.nic + PART_FIRST_SLOT + slots) - (char *)&copy);
    TRY(rma_rdma_read_lock_block(route, &copy, size, &call->outcome));
    wait_until(has_ended, call);
    copy.slots_used = slots;
    if (call->outcome == OUTCOME_DONE)
        read_state(&copy, &call->seen);
    return 0;
}

int rma_words_read(struct rma_word_call *call)
{
    struct rma_peer *target = call->target;
    if (target->lock_block) {
        read_state(target->lock_block, &call->seen);
        return 0;
    }
    if (rma_route_locks_by_nic(target->route)) {
        TRY(read_by_nic(call));
        if (call->outcome == OUTCOME_DONE)
            return 0;
    }
    return call_target(call, (struct rma_word_header){.action = WORD_READ});
}

/* Its `word` counts from the start of a side. */
static struct rma_word_header update_of(const struct rma_word_call *call, const uint64_t *word,
                                        enum rma_word_action action, uint64_t operand)
{
    const uint64_t *side = (const uint64_t *)&call->seen.sides[call->side];
    return (struct rma_word_header){
        .action = (uint16_t)action, .word = (uint16_t)(word - side), .operand = operand};
}

/* Makes it count from the start of the block. */
static struct rma_word_header placed_at(struct rma_word_header update, size_t side_offset)
{
    update.word += side_offset / sizeof(uint64_t);
    return update;
}

static struct rma_word_header placed_in_part(struct rma_word_header update, unsigned part)
{
    return placed_at(update,
                     offsetof(struct rma_lock_block, nic) + part * sizeof(struct rma_lock_side));
}

/* Writes are not ordered, so each is waited for. One that fails may have been applied, and then the
 * message that repeats it finds the new value, and does nothing. */
static int update_slot(struct rma_word_call *call, struct rma_word_header update)
{
    struct rma_route *route = call->target->route;
    uint64_t *word = (uint64_t *)&route->slot_words + update.word, previous = *word;
    *word = update.action == WORD_ADD ? previous + update.operand : update.operand;
    struct rma_word_header swap = placed_in_part(update, route->lock_slot);
    swap.action = WORD_COMPARE_SWAP;
    swap.expected = previous;
    swap.operand = *word;
    TRY(rma_rdma_write_lock_word(route, swap.word * sizeof *word, *word, &call->outcome));
    wait_until(has_ended, call);
    if (call->outcome != OUTCOME_DONE)
        TRY(call_target(call, swap));
    call->previous = previous;
    return 0;
}

static struct weft_atomic atomic_for(struct rma_word_header update)
{
    return (struct weft_atomic){.op = update.action == WORD_ADD ? WEFT_ATOMIC_ADD
                                                                : WEFT_ATOMIC_COMPARE_SWAP,
                                .size = sizeof(uint64_t),
                                .operand = update.operand,
                                .expected = update.expected,
                                .remote = update.word * sizeof(uint64_t)};
}

static int update_by_atomic(struct rma_word_call *call, struct rma_word_header update,
                            bool is_awaited)
{
    struct rma_peer *target = call->target;
    TRY(rma_rdma_update_lock_word(target->route, atomic_for(placed_in_part(update, PART_ATOMICS)),
                                  is_awaited ? &call->previous : NULL, &call->outcome));
    wait_until(has_ended, call);
    if (call->outcome == OUTCOME_UNSENT)
        return call_target(call, placed_in_part(update, PART_STAND_IN));
    return call->outcome == OUTCOME_DONE ? 0 : rma_peer_connection(call->window, target)->error;
}

static int update_word(struct rma_word_call *call, struct rma_word_header update, bool is_awaited)
{
    struct rma_peer *target = call->target;
    if (call->side == SIDE_NIC)
        return target->route->lock_slot ? update_slot(call, update)
                                        : update_by_atomic(call, update, is_awaited);
    update = placed_at(update, offsetof(struct rma_lock_block, cpu));
    if (!target->lock_block)
        return call_target(call, update);
    call->previous = update_by_cpu(target->lock_block, &update);
    return 0;
}

int rma_word_add(struct rma_word_call *call, const uint64_t *word, uint64_t addend,
                 uint64_t *previous)
{
    uint64_t sum_seen = *word;
    TRY(update_word(call, update_of(call, word, WORD_ADD, addend), true));
    if (previous)
        *previous = MAX(call->previous, sum_seen);
    return 0;
}

/* The part that is updated may be lower than the side as it was seen. */
int rma_word_raise(struct rma_word_call *call, const uint64_t *word, uint64_t value)
{
    struct rma_word_header update = update_of(call, word, WORD_COMPARE_SWAP, value);
    call->previous = *word;
    do {
        update.expected = call->previous;
        TRY(update_word(call, update, true));
    } while (call->previous != update.expected && call->previous < value);
    return 0;
}

int rma_word_add_and_read(struct rma_word_call *call, const uint64_t *word, uint64_t addend)
{
    bool reply_has_block = call->side == SIDE_CPU && !call->target->lock_block;
    TRY(rma_word_add(call, word, addend, NULL));
    return reply_has_block ? 0 : rma_words_read(call);
}

/* A transport may need polls to carry the update out. */
int rma_word_start_add(struct rma_word_call *call, const uint64_t *word, uint64_t addend)
{
    return update_word(call, update_of(call, word, WORD_ADD, addend),
                       call->side == SIDE_NIC && !progress_thread_is_running());
}

static bool has_failed(void *call)
{
    return ((struct rma_word_call *)call)->window->failure != 0;
}

/* Requests with equal tickets would collide again and again, so each backs off for a random part of
 * the time that its attempt took, which doubles with each collision. */
static int64_t take_backoff(struct rma_word_call *call, int64_t now)
{
    if (call->collisions_awaited == call->collisions)
        return 0;
    call->collisions_awaited = call->collisions;
    uint64_t random = (uint64_t)(now + call->window->rank) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    uint64_t range = (uint64_t)(now - call->read_time) << MIN(call->collisions, MOST_DOUBLINGS);
    return (int64_t)(random % (MIN(range, LONGEST_PAUSE) + 1));
}

int rma_words_poll(struct rma_word_call *call)
{
    int64_t now = clock_now();
    if (!call->is_polling)
        call->read_time = call->change_time = now;
    call->is_polling = true;
    int64_t longest = MIN(LONGEST_PAUSE, parameters.deadlock_delay * MILLISECOND / WAIT_PER_PAUSE);
    int64_t pause = (now - call->change_time) / WAIT_PER_PAUSE + take_backoff(call, now);
    int64_t end = now + MIN(pause, longest);
    do
        test_and_nap(has_failed, call);
    while ((now = clock_now()) < end && !has_failed(call));
    TRY(call->window->failure);
    struct rma_lock_state before = call->seen;
    TRY(rma_words_read(call));
    call->read_time = now;
    if (memcmp(&before, &call->seen, sizeof before) != 0)
        call->change_time = now;
    return 0;
}
