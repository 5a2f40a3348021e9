/* The stacks of many ranks, merged into one tree from their outermost calls inwards. */
#pragma once

#include "base/compiler.h"

#include <stdio.h>

struct rank_stacks {
    int rank, pid;
    const char *host;
    const char *text; /* as commands/common/stack_protocol.h has it */
};

/* Takes ranks in rising order. Of the branches at a call, those with fewest ranks come last. A
 * `brief` tree sums up the middle ones where there are many. */
void stack_tree_print(FILE *stream, const struct rank_stacks *ranks, int count, bool brief);
