#include "accelerator/enqueue_tree.h"

#include "accelerator/kernels/layout.h"
#include "accelerator/staging.h"
#include "progress/vci.h"

#include <search.h>
#include <stdlib.h>

/* Staging memory that goes back to its pool at a completion. */
struct held_block {
    struct device_completion completion;
    struct staging_block *block;
};

/* Where a sequence goes. One that many parts share is written once. */
struct placement {
    const struct dataloop_sequence *sequence;
    uint64_t offset;
    struct placement *next;
};

struct tree_plan {
    void *index; /* of the placements, for tsearch */
    struct placement *first, **end;
    uint64_t size;
};

static struct device_tree *_Atomic retired;

static int compare_placements(const void *one, const void *other)
{
    uintptr_t a = (uintptr_t)((const struct placement *)one)->sequence;
    uintptr_t b = (uintptr_t)((const struct placement *)other)->sequence;
    return (a > b) - (a < b);
}

static const struct placement *placement_of(const struct tree_plan *plan,
                                            const struct dataloop_sequence *sequence)
{
    const struct placement *const *found =
        tfind(&(struct placement){.sequence = sequence}, &plan->index, compare_placements);
    return found ? *found : NULL;
}

static uint64_t offset_of_body(const struct tree_plan *plan, const struct dataloop_sequence *body)
{
    return body ? placement_of(plan, body)->offset : 0;
}

static bool has_loops(const struct dataloop_sequence *sequence)
{
    return !sequence->part_size && sequence->loops;
}

static int place_sequence(struct tree_plan *plan, const struct dataloop_sequence *sequence)
{
    if (!sequence || placement_of(plan, sequence))
        return 0;
    struct placement *placement = malloc(sizeof *placement);
    if (placement)
        *placement = (struct placement){.sequence = sequence, .offset = plan->size};
    if (!placement || !tsearch(placement, &plan->index, compare_placements)) {
        free(placement);
        return fail_no_memory("a GPU's copy of a datatype");
    }
    *plan->end = placement;
    plan->end = &placement->next;
    plan->size += sizeof(struct tree_sequence) +
                  sequence->count * (sequence->part_size ? 1 : 2) * sizeof(uint64_t) +
                  (has_loops(sequence) ? sequence->count * sizeof(struct tree_loop) : 0);
    return 0;
}

static int plan_tree(struct tree_plan *plan, const struct dataloop_sequence *root)
{
    TRY(place_sequence(plan, root));
    for (const struct placement *placement = plan->first; placement; placement = placement->next) {
        const struct dataloop_sequence *sequence = placement->sequence;
        TRY(place_sequence(plan, sequence->part_body));
        for (int64_t index = 0; has_loops(sequence) && index < sequence->count; index++)
            TRY(place_sequence(plan, sequence_part(sequence, index).body));
    }
    return 0;
}

/* Returns its sizes and distances, ORed together. */
static uint64_t write_sequence(const struct tree_plan *plan, const struct placement *placement,
                               char *tree)
{
    const struct dataloop_sequence *sequence = placement->sequence;
    struct tree_sequence *node = (struct tree_sequence *)(tree + placement->offset);
    uint64_t *displacements = (uint64_t *)(node + 1), *starts = displacements + sequence->count;
    struct tree_loop *loops = (struct tree_loop *)(starts + sequence->count);
    *node = (struct tree_sequence){.count = sequence->count};
    if (sequence->part_size) {
        node->part_size = divisor_of(sequence->part_size);
        node->part_body = offset_of_body(plan, sequence->part_body);
    } else {
        node->starts = (char *)starts - tree;
        node->loops = has_loops(sequence) ? (char *)loops - tree : 0;
    }
    uint64_t numbers = 0;
    for (int64_t index = 0; index < sequence->count; index++) {
        struct dataloop part = sequence_part(sequence, index);
        numbers |= part.displacement | part.size | (part.count > 1 ? part.stride : 0);
        displacements[index] = part.displacement;
        if (node->starts)
            starts[index] = sequence->starts[index];
        if (node->loops)
            loops[index] = (struct tree_loop){{divisor_of(part.size), part.stride},
                                              offset_of_body(plan, part.body)};
    }
    return numbers;
}

static void give_block(struct held_block *held)
{
    if (held)
        staging_give(held->block);
    free(held);
}

/* After an error the device may still read the block, so it is never used again. */
static void give_at_completion(struct device_completion *completion, int error)
{
    static struct list abandoned = LIST_EMPTY(abandoned);
    if (error)
        list_append(&abandoned, &completion->link);
    else
        give_block(CONTAINER_OF(completion, struct held_block, completion));
}

static int hold_block(struct device *device, enum staging_kind kind, size_t size,
                      struct held_block **held)
{
    *held = calloc(1, sizeof **held);
    if (!*held)
        return fail_no_memory("a GPU's copy of a datatype");
    (*held)->completion.done = give_at_completion;
    return staging_take(device, kind, size, &(*held)->block);
}

static int upload(struct device_tree *tree, const struct tree_plan *plan)
{
    struct device_queue *queue = tree->queue;
    struct held_block *pinned = NULL;
    int error = hold_block(queue->device, STAGING_ON_DEVICE, plan->size, &tree->memory);
    error = error ? error : hold_block(queue->device, STAGING_PINNED, plan->size, &pinned);
    if (!error) {
        for (const struct placement *placement = plan->first; placement;
             placement = placement->next)
            tree->numbers |= write_sequence(plan, placement, pinned->block->start);
        tree->address = address_without_tag(tree->memory->block->start);
        struct row_copy copy = {(uintptr_t)pinned->block->start,
                                tree->address,
                                plan->size,
                                1,
                                plan->size,
                                plan->size,
                                true};
        error = driver->copy(queue->device->context, queue->stream, &copy);
    }
    if (error) {
        give_block(pinned);
        give_block(tree->memory);
        return error;
    }
    device_queue_mark(queue, &pinned->completion, 0);
    return 0;
}

static int make_tree(struct device_queue *queue, const struct dataloop_sequence *root,
                     struct device_tree **made)
{
    struct device_tree *tree = malloc(sizeof *tree);
    if (!tree)
        return fail_no_memory("a GPU's copy of a datatype");
    *tree = (struct device_tree){.queue = queue, .context_id = queue->device->context_id};
    struct tree_plan plan = {.end = &plan.first};
    int error = plan_tree(&plan, root);
    error = error ? error : upload(tree, &plan);
    tdestroy(plan.index, free);
    if (error)
        free(tree);
    else
        *made = tree;
    return error;
}

static bool is_stale(const struct device_tree *tree)
{
    return tree->context_id != tree->queue->device->context_id;
}

/* Frees the trees of a list that are stale, or on the device if there is one. Returns the others.
 */
static struct device_tree *free_trees(struct device_tree *trees, const struct device *device)
{
    for (struct device_tree **link = &trees, *tree; (tree = *link);) {
        if (!is_stale(tree) && tree->queue->device != device) {
            link = &tree->next;
            continue;
        }
        if (is_stale(tree))
            give_block(tree->memory);
        else
            device_queue_mark(tree->queue, &tree->memory->completion, 0);
        *link = tree->next;
        free(tree);
    }
    return trees;
}

static void retire_trees(struct device_tree *trees)
{
    struct device_tree *last = trees;
    while (last->next)
        last = last->next;
    last->next = retired;
    retired = trees;
}

void device_trees_collect(const struct device *device)
{
    if (LIKELY(!retired))
        return;
    vci_upgrade();
    retired = free_trees(retired, device);
}

int device_tree_find(struct device_queue *queue, const struct datatype *type,
                     const struct dataloop_sequence *root, const struct device_tree **tree)
{
    vci_upgrade();
    struct device_tree **trees = &((struct datatype *)type)->device_trees, *made;
    for (*tree = *trees; *tree; *tree = (*tree)->next)
        if ((*tree)->queue == queue && !is_stale(*tree))
            return 0;
    *trees = free_trees(*trees, NULL);
    TRY(make_tree(queue, root, &made));
    datatype_retire_device_trees = retire_trees;
    made->next = *trees;
    *tree = *trees = made;
    return 0;
}
