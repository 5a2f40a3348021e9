/* Finds buffers of one-sided calls that the program changes before the call is complete. */
#pragma once

#include "tools/check/check.h"

/* For every access. Only one that is sampled is watched, but any may excuse a change. */
void origin_buffers_add(const struct checked_access *access, struct check_site *site,
                        bool is_sampled);

/* Around a call that completes the accesses to a rank, or to all (WEFT_ANY_SOURCE). */
void origin_buffers_begin_completion(const struct window *window, int rank);
void origin_buffers_end_completion(const struct window *window, int error);

/* Of a window, or with NULL of all. */
void origin_buffers_forget(const struct window *window);

extern size_t origin_buffer_count;

/* The program has seen the request complete, or has freed it. Needless while the count is 0. */
NOINLINE void origin_buffers_end_request(const struct request *request, bool is_complete);
