/* `weft doctor` runs short jobs with one rank on each host. The first is a survey, which needs no
 * network but the launcher's. Each of the others times one rail. Ranks report on standard output,
 * in lines of fields with tabs between them. */
#pragma once

#include "launcher/common/string_list.h"

#define REPORT_MARK "weft-doctor\t"

enum { REPORT_FIELD_LIMIT = 8 };

/* A line without its mark. Missing fields are empty. */
struct report {
    char *fields[REPORT_FIELD_LIMIT];
};

struct reports {
    struct report *lines;
    int count;
    int status; /* mpiexec's, as a shell gives it */
    double seconds;
};

/* A NIC that a transport would use. */
struct rail {
    const char *transport, *nic, *description;
};

/* The texts belong to the survey's reports. */
struct host {
    const char *name, *weft_version, *libc_version, *kernel_version;
    uint64_t locked_limit;                  /* bytes */
    const char *failed_transport, *failure; /* of one that suits the host, but does not start */
    struct rail *rails;
    int rail_count;
};

struct doctor {
    char **options; /* the user's, for mpiexec */
    struct host *hosts;
    int host_count;
    double launch_seconds;
    struct string_list problems;
};

/* probe_job.c */

/* Runs a command, which is below Weft's folder, once on each host. mpiexec explains a failure on
 * standard error. A --timeout among the user's options replaces `seconds`. */
struct reports probe_job_run(const struct doctor *doctor, int seconds, const char *command,
                             char *const *arguments);
void reports_free(struct reports *reports);

PRINTF_LIKE(2, 3) void doctor_note_problem(struct doctor *doctor, const char *format, ...);

/* survey.c */

/* On each host. */
int survey_report(void);

/* Fills in the hosts. False if a host has not reported. */
bool survey_read(struct doctor *doctor, const struct reports *reports);
void survey_judge(struct doctor *doctor);

/* rails.c */

void rails_measure(struct doctor *doctor);
