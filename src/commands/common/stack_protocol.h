/* How the stacks of live ranks come from the stack reader (commands/stack_reader).
 *
 * It gets process ids as arguments. It prints a zero byte when it has let go of those processes,
 * and then for each a text that ends with a zero byte. A text has a line for each frame, from the
 * innermost outwards, and an empty line between threads. */
#pragma once

#include "base/clock.h"
#include "launcher/common/byte_queue.h"
#include "launcher/common/string_list.h"

#include <sys/types.h>

#define STACK_READER_THREADS_FLAG "--threads"
#define STACK_UNSEEN "(cannot be seen)"

/* After which it ends, whatever it has printed. */
enum { STACK_READER_SECONDS = 10 };

struct stack_reader {
    pid_t process;
    int output; /* a pipe; -1 if the reader could not be started */
    struct byte_queue received;
};

void stack_reader_start(struct stack_reader *reader, const pid_t *processes, int count,
                        bool all_threads);

/* Once the output has been received: the next process's text, valid until `received` is cleared. */
const char *stack_reader_next(struct stack_reader *reader);
