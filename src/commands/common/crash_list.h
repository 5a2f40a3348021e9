/* The reports of ranks that have died (diagnostics/crash_protocol.h), folded where they are alike.
 */
#pragma once

#include "base/compiler.h"

struct crash_list {
    struct crash_entry *entries; /* in the order of their first reports */
    int count;
};

/* The report may be any bytes. A rank below 0 stands for a process that has not started MPI. */
void crash_list_add(struct crash_list *list, int rank, const char *report, size_t size);

/* Empties the list, and gives its text, which the caller frees. */
char *crash_list_take_text(struct crash_list *list);
