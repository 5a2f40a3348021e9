/* Checking the class of an MPI call's error. */
#pragma once

#include "check.h"

#include <mpi.h>

static inline int class_of(int code)
{
    int error_class = -1;
    MPI_Error_class(code, &error_class);
    return error_class;
}

#define CHECK_FAILS(call, error_class) CHECK_EQUAL(class_of(call), error_class)
#define CHECK_WORKS(call) CHECK_EQUAL(call, MPI_SUCCESS)
