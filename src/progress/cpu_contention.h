/* Noticing that this process shares its CPU with others that a yield does not help.
 *
 * Containers on one machine each seem to have all its CPUs, and a yield gives way only within one
 * scheduling group. So a rank would spin through its time slice while the rank that it waits for
 * cannot run. Only sleeping helps then. Jobs on one host are left to the launcher's count. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

extern bool has_rivals;

/* A stretch of spinning, by its start on two clocks; all zeros if it is not measured. */
struct spell {
    int64_t wall, cpu;
};

struct spell rivalry_begin_spell(void);
void rivalry_end_spell(struct spell spell);
