/* The job's one-sided calls by kind, which follow from its call sites. */
#pragma once

#include "diagnostics/profile/job_profile.h"

enum { ONE_SIDED_KINDS = 8 };

struct one_sided_kind {
    const char *key, *title; /* for scripts, and for people */
    struct call_cost cost;
};

struct one_sided_profile {
    struct one_sided_kind kinds[ONE_SIDED_KINDS];
    int64_t calls;      /* of all kinds */
    int64_t operations; /* that had a target in this job */
    int busiest_cell;   /* the target of the most of those; see map_step */
};

struct one_sided_profile one_sided_of(const struct job_profile *profile);
