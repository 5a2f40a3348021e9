#include "coll/device/plan.h"

#include "accelerator/reduce.h"
#include "accelerator/staging.h"
#include "coll/planner.h"

#include <stdlib.h>

/* Below this, two copies over the link to the host cost less than a device's work in each round. */
enum { LONG_CALL = 64 * KIB };

/* One of the call's buffers, and the host copy that stands for it. */
struct staged_side {
    const struct span_blocks *original;
    struct span_blocks *copy;
    int blocks;
    int64_t *arrays; /* the copy's counts and displacements */
};

bool collective_may_be_long(const struct collective *call)
{
    struct span block = call->receive.first;
    switch (call->kind) {
    case COLL_BARRIER:
        return false;
    case COLL_GATHER: /* only the root knows how much room it has */
    case COLL_GATHERV:
    case COLL_SCATTER:
    case COLL_SCATTERV:
    case COLL_NEIGHBOR:
        return true;
    default:
        return call->receive.counts || (block.type && span_bytes(block) >= LONG_CALL);
    }
}

static void *address_of(struct span span)
{
    return (void *)span.address;
}

static void restart(struct plan *plan)
{
    struct plan begun = *plan;
    plan_begin(plan, begun.op);
    plan->shm = begun.shm;
    plan->bcast_room = begun.bcast_room;
}

/* NULL if the device can run all steps, or else the counter of the reason why not. */
static uint64_t *find_obstacle(const struct plan *plan)
{
    for (int index = 0; index < plan->step_count; index++) {
        const struct plan_step *step = plan_step_at(plan, index);
        if (step->kind == STEP_STRIDED_COPY || step->kind == STEP_FILL_SLOT ||
            step->kind == STEP_TAKE_SLOT)
            return &counters.gpu_staged_collective_bytes;
        if (step->kind == STEP_DEVICE_REDUCE &&
            !(kernel_can_reduce(plan->op, step->to.type, address_of(step->from),
                                address_of(step->to)) &&
              kernel_can_reduce(plan->op, step->to.type, address_of(step->right),
                                address_of(step->to))))
            return &counters.gpu_staged_op_bytes;
    }
    return NULL;
}

/* Each rank's kernel would need a turn on a device that they share. */
static bool host_is_quicker(const struct collective *call, const struct device *device)
{
    return call->op && device->is_shared && !call->receive.counts &&
           span_bytes(call->receive.first) <= STAGED_WITHIN_A_TURN;
}

static uint64_t *try_on_device(struct schedule *schedule, const struct collective *call)
{
    struct plan *plan = &schedule->plan;
    void *buffer = address_of(call->receive.first);
    struct device *device = device_of(is_on_device(buffer) ? buffer : address_of(call->send.first));
    if (plan->shm || !collective_may_be_long(call) || host_is_quicker(call, device))
        return &counters.gpu_staged_collective_bytes;
    plan->scratch_tag = (uintptr_t)address_with_tag(0, device->index, false);
    planner_add_steps(schedule, call);
    uint64_t *obstacle = find_obstacle(plan);
    if (!obstacle && plan->scratch_size > 0 &&
        staging_take(device, STAGING_ON_DEVICE, plan->scratch_size, &schedule->device_scratch))
        obstacle = &counters.gpu_staged_collective_bytes;
    return obstacle;
}

/* The copy counts as the call's own buffer, so algorithms treat it as they would that. */
static void place_copy(struct plan *plan, struct reusable_buffer *memory, size_t size,
                       struct span *copy, uintptr_t offset)
{
    plan->failed |= !reusable_buffer_reserve(memory, size + 1, 0);
    copy->address = (uintptr_t)memory->memory + offset;
}

/* How many elements a reduction takes, and gives this rank. */
static int64_t input_count(const struct collective *call, const struct comm *comm)
{
    int64_t count = call->receive.first.count;
    if (call->kind != COLL_REDUCE_SCATTER || !call->receive.counts)
        return call->kind == COLL_REDUCE_SCATTER ? count * comm->size : count;
    for (int rank = 0; rank < comm->size; rank++)
        count += call->receive.counts[rank];
    return count;
}

static int64_t output_count(const struct collective *call, const struct comm *comm)
{
    if (call->kind == COLL_EXSCAN && comm->rank == 0)
        return 0;
    return call->receive.counts ? call->receive.counts[comm->rank] : call->receive.first.count;
}

static void stage_operand(struct plan *plan, struct reusable_buffer *memory, struct span *operand,
                          int64_t count, bool loads)
{
    struct span original = span_slice(*operand, 0, count);
    if (!is_on_device(address_of(original)))
        return;
    struct plan layout = {.op = plan->op};
    uintptr_t offset = plan_scratch_like(&layout, original).address;
    plan->failed |= layout.failed;
    place_copy(plan, memory, layout.scratch_size, operand, offset);
    if (loads)
        plan_start_device_copy(plan, original, span_slice(*operand, 0, count));
}

static void plan_staged_reduction(struct schedule *schedule, const struct collective *call)
{
    struct plan *plan = &schedule->plan;
    struct collective staged = *call;
    bool in_place = span_is_in_place(call->send.first);
    int64_t inputs = input_count(call, schedule->comm),
            outputs = output_count(call, schedule->comm);
    stage_operand(plan, &schedule->host_copies[0], &staged.send.first, inputs, true);
    stage_operand(plan, &schedule->host_copies[1], &staged.receive.first,
                  in_place ? inputs : outputs, in_place);
    plan_wait(plan);
    planner_add_steps(schedule, &staged);
    if (is_on_device(address_of(call->receive.first)))
        plan_start_device_copy(plan, span_slice(staged.receive.first, 0, outputs),
                               span_slice(call->receive.first, 0, outputs));
}

/* The copy holds the blocks packed, one after another. */
static void stage_blocks(struct plan *plan, struct reusable_buffer *memory,
                         struct staged_side *side)
{
    const struct span_blocks *original = side->original;
    side->blocks = !is_on_device(address_of(original->first)) ? 0
                   : original->repeated                       ? 1
                                                              : side->blocks;
    if (side->blocks == 0)
        return;
    int64_t each = original->counts ? 0 : span_bytes(original->first), total = each * side->blocks;
    *side->copy =
        (struct span_blocks){{0, each, datatype_predefined(WEFT_BYTE), original->first.base},
                             .repeated = original->repeated};
    if (original->counts) {
        side->arrays = reallocarray(NULL, 2 * (size_t)side->blocks, sizeof *side->arrays);
        plan->failed |= !side->arrays;
        side->copy->counts = side->arrays;
        side->copy->displacements = side->arrays ? side->arrays + side->blocks : NULL;
    }
    for (int index = 0; side->arrays && index < side->blocks; index++) {
        side->arrays[index] = span_bytes(block_at(original, index));
        side->arrays[side->blocks + index] = total;
        total += side->arrays[index];
    }
    place_copy(plan, memory, (size_t)total, &side->copy->first, 0);
}

/* Equal blocks go in one copy. */
static void copy_blocks(struct plan *plan, const struct staged_side *side, bool to_host)
{
    int copies = side->arrays ? side->blocks : side->blocks > 0;
    for (int index = 0; index < copies && !plan->failed; index++) {
        struct span original = block_at(side->original, index), copy = block_at(side->copy, index);
        original.count *= side->blocks / copies;
        copy.count *= side->blocks / copies;
        plan_start_device_copy(plan, to_host ? original : copy, to_host ? copy : original);
    }
}

/* Whether the call reads its receive buffer, or may leave some of it as it is. */
static bool keeps_received_data(const struct collective *call, const struct plan *plan)
{
    if (call->kind == COLL_BCAST)
        return plan->bcast_room > 0;
    return call->kind <= COLL_SCATTERV || call->kind == COLL_NEIGHBOR || call->receive.counts ||
           span_is_in_place(call->send.first);
}

static void plan_staged_move(struct schedule *schedule, const struct collective *call)
{
    struct plan *plan = &schedule->plan;
    const struct comm *comm = schedule->comm;
    struct collective staged = *call;
    struct staged_side send = {.original = &call->send, .copy = &staged.send};
    struct staged_side receive = {.original = &call->receive, .copy = &staged.receive};
    bool is_source =
        call->kind == COLL_BCAST && call->root == (comm->inter ? WEFT_ROOT : comm->rank);
    collective_count_blocks(call, comm, &send.blocks, &receive.blocks);
    stage_blocks(plan, &schedule->host_copies[0], &send);
    stage_blocks(plan, &schedule->host_copies[1], &receive);
    copy_blocks(plan, &send, true);
    if (is_source || keeps_received_data(call, plan))
        copy_blocks(plan, &receive, true);
    plan_wait(plan);
    if (!plan->failed)
        planner_add_steps(schedule, &staged);
    if (!is_source)
        copy_blocks(plan, &receive, false);
    free(send.arrays);
    free(receive.arrays);
}

int device_plan(struct schedule *schedule, const struct collective *call)
{
    struct plan *plan = &schedule->plan;
    device_plan_release(schedule);
    schedule->has_device_buffer = true;
    uint64_t *obstacle = try_on_device(schedule, call);
    if (obstacle) {
        restart(plan);
        (call->op ? plan_staged_reduction : plan_staged_move)(schedule, call);
        plan_wait(plan);
        plan->staged_bytes = obstacle;
    } else {
        plan->scratch_size = 0;
    }
    TRY(schedule_reserve_memory(schedule));
    if (schedule->device_scratch)
        schedule->bases[SPAN_SCRATCH] = address_without_tag(schedule->device_scratch->start);
    return 0;
}

void device_plan_release(struct schedule *schedule)
{
    staging_give(schedule->device_scratch);
    schedule->device_scratch = NULL;
    schedule->has_device_buffer = false;
    for (size_t index = 0; index < COUNT_OF(schedule->host_copies); index++)
        reusable_buffer_trim(&schedule->host_copies[index], 0);
}
