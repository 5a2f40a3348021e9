/* The calls that give the versions, the host's name and the time. */
#include "base/clock.h"
#include "base/constants.h"
#include "init/calls.h"

#include <stdio.h>
#include <sys/utsname.h>

enum { MPI_MAJOR = 5, MPI_MINOR = 0 };

int weft_get_version(int *version, int *subversion)
{
    *version = MPI_MAJOR;
    *subversion = MPI_MINOR;
    return 0;
}

int weft_get_library_version(char *version, int *resultlen)
{
    *resultlen = snprintf(version, WEFT_MAX_LIBRARY_VERSION_STRING, "Weft %s (MPI %d.%d)",
                          WEFT_VERSION, MPI_MAJOR, MPI_MINOR);
    return 0;
}

int weft_get_processor_name(char *name, int *resultlen)
{
    struct utsname system;
    uname(&system);
    *resultlen = snprintf(name, WEFT_MAX_PROCESSOR_NAME, "%s", system.nodename);
    return 0;
}

double weft_wtime(void)
{
    return (double)clock_now() / SECOND;
}

double weft_wtick(void)
{
    struct timespec resolution;
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return (double)resolution.tv_sec + (double)resolution.tv_nsec / SECOND;
}
