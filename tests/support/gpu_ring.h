/* The simplest traffic with device buffers, for tests that are about something else. */
#pragma once

#include "gpu_types.h"

/* Sends `out` to the right, and checks what `in` gets from the left. */
static inline void ring_pass_on(MPI_Comm comm, struct typed_buffer *out, struct typed_buffer *in)
{
    int salt = (int)random_below(1000);
    typed_fill(out, salt + rank);
    MPI_Sendrecv(TYPED(*out), right, 0, TYPED(*in), left, 0, comm, MPI_STATUS_IGNORE);
    typed_expect(in, salt + left, out->bytes);
    CHECK_TYPED(*in);
}

/* Runs of `run` bytes with gaps as long, or plain bytes if that is 0. */
static inline struct typed_buffer typed_create_strided(enum memory_kind kind, int bytes, int run)
{
    MPI_Datatype type;
    if (run == 0)
        return typed_create_plain(kind, bytes);
    MPI_Type_vector(bytes / run, run, 2 * run, MPI_BYTE, &type);
    return typed_create_as(type, kind, bytes);
}

static inline void ring_message(MPI_Comm comm, enum memory_kind kind, int bytes, int run)
{
    struct typed_buffer out = typed_create_strided(kind, bytes, run);
    struct typed_buffer in = typed_create_strided(kind, bytes, run);
    ring_pass_on(comm, &out, &in);
    typed_free(&out);
    typed_free(&in);
}

static inline void ring_sum(MPI_Comm comm, enum memory_kind kind, int count)
{
    int *numbers = check_allocate(sizeof(int) * (size_t)count), salt = (int)random_below(1000);
    for (int at = 0; at < count; at++)
        numbers[at] = at + salt + rank;
    struct gpu_buffer sums = gpu_upload(kind, numbers, sizeof(int) * (size_t)count);
    MPI_Allreduce(MPI_IN_PLACE, sums.start, count, MPI_INT, MPI_SUM, comm);
    for (int at = 0; at < count; at++)
        numbers[at] = size * (at + salt) + size * (size - 1) / 2;
    CHECK_BUFFER(sums, numbers);
    gpu_free(sums);
    free(numbers);
}

/* Takes each way that data can go: short and long, with gaps and without, and reduced. */
static inline void ring_of_everything(MPI_Comm comm, enum memory_kind kind)
{
    ring_message(comm, kind, 64, 0);
    ring_message(comm, kind, 160000, 0);
    ring_message(comm, kind, 160000, 16);
    ring_sum(comm, kind, 3);
    ring_sum(comm, kind, 70000);
}
