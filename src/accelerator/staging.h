/* Pools of Weft's own memory for each device: pinned on the host, and on the device. The driver
 * takes long to allocate either, and waits for the device to free them. */
#pragma once

#include "accelerator/device.h"

enum staging_kind { STAGING_PINNED, STAGING_ON_DEVICE, STAGING_KINDS };

struct staging_block {
    char *start; /* with its tag, if it is on the device */
    size_t size; /* at least what was asked for */
    struct staging_pool *pool;
    struct list link; /* the holder may use it */
};

/* Never waits for a block to come back. */
int staging_take(struct device *device, enum staging_kind kind, size_t size,
                 struct staging_block **block);

/* Only once the device has done with it. Takes NULL, and a block of a device that has been reset.
 */
void staging_give(struct staging_block *block);

/* A pipeline has up to so many pieces under way, of this size. */
enum { PIPELINE_DEPTH = 4 };
size_t staging_piece_size(enum staging_kind kind);

/* Whether so much is taken that a pipeline should make do with one block. */
bool staging_is_scarce(const struct device *device, enum staging_kind kind);

/* The driver has freed all of it with its context. */
void staging_forget(const struct device *device);
