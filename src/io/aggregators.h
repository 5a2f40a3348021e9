/* Which ranks are the aggregators of two-phase I/O, and how long their file domains are. */
#pragma once

#include "io/file.h"

/* Gives a rank's host, as a number below the limit that goes with it. */
typedef int io_host_finder(const void *context, int rank);

/* Chooses among `size` ranks. The hosts take turns, and a host's aggregators are spread evenly over
 * its ranks. `ranks` is for free(). */
int io_aggregators_choose(const struct file_hints *hints, int size, int host_limit,
                          io_host_finder *host_of, const void *context,
                          struct io_aggregators *aggregators);

/* Fills in the file's `aggregators`, unless that was done since its hints last changed. All ranks
 * get the same result, without communication. */
int file_find_aggregators(struct file *file);

/* With a striping unit, that is whole stripes. */
int64_t io_domain_size(const struct file_hints *hints);
