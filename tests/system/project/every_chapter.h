/* How the program that uses every chapter of MPI meets an error. */
#pragma once

#include "check.h"

#include <mpi.h>

enum { GAVE_UP = 3, LONG = 100000 };

#define WORLD MPI_COMM_WORLD

static int rank, other;

static void explain(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    fprintf(stderr, "rank %d got: %s\n", rank, text);
}

static void give_up_on(int code)
{
    if (code == MPI_SUCCESS)
        return;
    explain(code);
    MPI_Abort(WORLD, GAVE_UP);
}

/* The other rank may be waiting for this call, so an error has to end the job. */
#define SHARED(call) give_up_on(call)

/* After an error this call must have done nothing, so the program can make it again and go on. */
#define LOCAL(call)                                                                                \
    do {                                                                                           \
        int code_ = (call);                                                                        \
        if (code_ != MPI_SUCCESS) {                                                                \
            explain(code_);                                                                        \
            give_up_on(call);                                                                      \
        }                                                                                          \
    } while (0)

static int out[2 * LONG], in[2 * LONG];

static void prepare_buffers(void)
{
    for (int i = 0; i < 2 * LONG; i++) {
        out[i] = i + rank;
        in[i] = -1;
    }
}

/* `in` must hold every `step`th of the other rank's numbers. */
static void check_and_clear(int count, int step)
{
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(in[i], i * step + other);
        in[i] = -1;
    }
}

static MPI_Datatype every_other_int(int count)
{
    MPI_Datatype type;
    LOCAL(MPI_Type_vector(count, 1, 2, MPI_INT, &type));
    LOCAL(MPI_Type_commit(&type));
    return type;
}

/* Shows that the communicator, of both ranks, works; and frees it. */
static void try_and_free(MPI_Comm comm)
{
    int sum;
    SHARED(MPI_Allreduce(&(int){1 + rank}, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQUAL(sum, 3);
    SHARED(MPI_Comm_free(&comm));
}
