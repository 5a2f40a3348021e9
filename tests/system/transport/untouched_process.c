/* MPI_Init leaves the variables, the signal handlers and the affinity as they were. */
#include "check.h"

#include <mpi.h>
#include <sched.h>
#include <signal.h>

static bool is_as_before(const char *name, const char *before)
{
    const char *now = getenv(name);
    return before ? now && strcmp(now, before) == 0 : !now;
}

int main(void)
{
    const char *names[] = {"FI_MR_CACHE_MAX_COUNT", "STRICT_FABRIC_MEDDLE", "STRICT_NEW", "HOME"};
    const char *values[sizeof names / sizeof *names];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        values[i] = getenv(names[i]);
    cpu_set_t before, after;
    CHECK_EQUAL(sched_getaffinity(0, sizeof before, &before), 0);

    MPI_Init(NULL, NULL);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        CHECK(is_as_before(names[i], values[i]));
    CHECK(signal(SIGTERM, SIG_DFL) == SIG_DFL);
    CHECK_EQUAL(sched_getaffinity(0, sizeof after, &after), 0);
    CHECK(CPU_EQUAL(&before, &after));
    return MPI_Finalize();
}
