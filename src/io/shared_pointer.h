/* The shared file pointer, a position in the view's stream. Rank 0 keeps it in memory and answers
 * the others by messages, also while it computes. So it needs neither a file nor locks. */
#pragma once

#include "io/file.h"

/* These three do nothing except on rank 0. The others must not ask before the first has returned,
 * nor once the second has been called. */
int shared_pointer_open(struct file *file, int64_t position);
void shared_pointer_close(struct file *file);
void shared_pointer_set(struct file *file, int64_t position);

/* Adds to the pointer, and gives what it was before. */
int shared_pointer_advance(struct file *file, int64_t size, int64_t *before);
