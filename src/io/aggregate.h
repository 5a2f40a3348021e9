/* Collective access in two phases, for views that interleave in small runs. In each round, a few
 * ranks, the aggregators, take one window of the file each. Every rank tells each of them its
 * share of that window, as a datatype, and sends or gets the share's packed bytes. An aggregator
 * writes only the bytes that some share covers, so nothing outside the views is touched. */
#pragma once

#include "io/disk.h"

/* Collective. Whether two phases pay; the answer is the same on all ranks. */
int aggregation_pays(const struct access *access, bool *pays);

/* Collective. If one rank fails, all do. */
int aggregate(const struct access *access, int64_t *done);
