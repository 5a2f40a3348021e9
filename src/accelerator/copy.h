/* Copies between typed buffers in any memory. */
#pragma once

#include "accelerator/enqueue.h"

/* For two sides that one device can reach (accelerator/enqueue.h). */
void device_move(struct typed_data from, struct typed_data to, int64_t size,
                 struct device_completion *completion);

/* At least one side is on a device. The host's memory need not be pinned, as it goes through
 * staging memory piece by piece. Both buffers and types must last until the completion. */
void device_copy(struct typed_data from, struct typed_data to, int64_t size,
                 struct device_completion *completion);

/* For a call that may wait. Either side, or both, may be on the host. A caller without a lock
 * has the global one afterwards, if it had to wait. */
int device_copy_and_wait(struct typed_data from, struct typed_data to, int64_t size);
