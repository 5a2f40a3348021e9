/* Moves typed data by the driver's copies alone, which take any memory but only rows. */
#pragma once

#include "accelerator/enqueue.h"

int enqueue_rows(struct device_queue *queue, struct typed_data from, struct typed_data to,
                 int64_t size);
