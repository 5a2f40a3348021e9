/* Starting and ending child processes. */
#pragma once

#include "hardware/cpus.h"
#include "launcher/common/support.h"

#include <sys/types.h>

/* Above the descriptors that scripts name. */
enum { PROCESS_INHERITED = 20 };

struct process_plan {
    const char *path;
    char **arguments, **environment;
    const char *directory;       /* NULL to stay */
    int streams[3];              /* become its standard ones */
    int inherited;               /* becomes its descriptor PROCESS_INHERITED, unless it is 0 */
    const struct cpu_mask *cpus; /* NULL to leave it unbound */
    uint64_t tether;             /* the agent to tether its process group to, or 0 */
    int orphan_signal;           /* what it gets if this process dies */
};

/* Prepares this process for having children, and returns a signalfd for SIGCHLD and for the signals
 * that are passed on to ranks. Children get the signal mask and the limits as they were before. */
int process_prepare(void);

/* How many descriptors this process may have. */
size_t process_descriptor_limit(void);

/* Where a program is: as given if the name has a slash, else in a folder of `search_path`, else in
 * `directory`, to which relative names refer. NULL if there is none. */
char *process_find(const char *name, const char *search_path, const char *directory);

/* Starts a child in a process group of its own, out of reach of the terminal's signals. Returns -1,
 * with errno set, if the program could not be started. */
pid_t process_start(const struct process_plan *plan);

/* Such as "was killed by SIGSEGV (Segmentation fault)". Valid until the next call. */
const char *process_describe(int wait_status);

/* As a shell would give it. */
int process_exit_status(int wait_status);
