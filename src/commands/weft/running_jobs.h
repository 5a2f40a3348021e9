/* Finds this user's running jobs, for `weft top` and `weft stacks`. A job of mpiexec is asked
 * through its front end, which reaches all hosts. Ranks under another launcher are read directly.
 */
#pragma once

#include "commands/common/status_reader.h"

struct running_jobs {
    struct status_reader *ranks; /* by job, and then by rising rank */
    int rank_count;
    struct running_launcher {
        pid_t pid;
        int descriptor;
    } * launchers;
    int launcher_count;
    int refused; /* ranks whose memory may not be read */
};

/* Those on this host, or with a `pid`, only the job whose mpiexec or rank that is. Sends each
 * mpiexec the request. Finding none is no error. */
void running_jobs_find(pid_t pid, enum tool_request request, struct running_jobs *jobs);
void running_jobs_free(struct running_jobs *jobs);

/* Waits for the answer, which the caller frees. NULL if that mpiexec is ending or stopped. */
char *running_launcher_answer(struct running_launcher launcher, size_t *size);

/* Says why `weft COMMAND` has nothing to show. */
void running_jobs_explain_absence(const char *command, pid_t pid, int refused);
