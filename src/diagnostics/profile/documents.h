/* Writes the profile and the trace to their files: on rank 0, or in mpiexec after an early end. */
#pragma once

#include "diagnostics/profile/job_profile.h"
#include "diagnostics/profile/record.h"

#include <stdio.h>

struct profile_writer {
    const struct profile_request *request;
    uint64_t job;
    /* Completes the profile, and adds each rank's timeline to `trace`, unless that is NULL. */
    int (*collect)(struct job_profile *profile, FILE *trace);
    PRINTF_LIKE(1, 2) void (*report)(const char *format, ...);
};

/* Reports where the files are, or why there are none. */
void profile_documents_write(const struct profile_writer *writer, struct job_profile *profile);

void profile_report_failure(const struct profile_writer *writer, int error);
