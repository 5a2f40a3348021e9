/* What the programs of test_checking.py share. Each runs the case that its argument names. The
 * comments at the ends of their lines are the names by which that test knows those. */
#pragma once

#include "check.h"

#include <mpi.h>

enum { LONG = 1 << 18, TAG = 7 };

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, partner;

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

/* `cases` ends with an empty one. A second argument is the exit status. */
static int run_case(const struct test_case *cases, int thread_level, int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, thread_level, &thread_level);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    partner = (rank ^ 1) % size;
    while (cases->name && strcmp(cases->name, argv[1]) != 0)
        cases++;
    CHECK(cases->name);
    cases->run();
    MPI_Finalize();
    puts("finished");
    return argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
}
