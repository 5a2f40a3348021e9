/* Copies of dataloops in a device's memory, for the kernels (accelerator/kernels/layout.h).
 *
 * A type keeps one for each queue that has needed it. So the queue's own order puts the upload
 * before each use and the release after the last, and nothing has to wait. */
#pragma once

#include "accelerator/device.h"
#include "datatype/datatype.h"

struct device_tree {
    uintptr_t address;
    uint64_t numbers; /* all its sizes and distances, ORed together */

    /* The rest is private. */
    struct device_queue *queue;
    uint64_t context_id;
    struct held_block *memory;
    struct device_tree *next;
};

/* `root` is a sequence of the type, and always the same one. */
int device_tree_find(struct device_queue *queue, const struct datatype *type,
                     const struct dataloop_sequence *root, const struct device_tree **tree);

/* Gives back the trees of freed types that are on this device, or on one that has been reset.
 * MPI_Type_free cannot, as it does not know whether their context still exists. */
void device_trees_collect(const struct device *device);
