/* The benchmark program. It uses only MPI-3, so that every MPI runs the same source.
 *
 * A case is an operation at one size. Each step of it writes what it sends, and reads and checks
 * what it receives, as a program does: data that nobody touches would stay in the wrong cache. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum { KIB = 1024, MIB = KIB * KIB, MOST_SIZES = 10, BURST = 48 };

/* One thread's state while it runs a case. */
struct trial {
    MPI_Comm comm;
    int rank, size, previous, next, tag;
    int count; /* of doubles in a block, which is the case's size */
    long step; /* differs from the step before, and is the same on all ranks */
    double *send, *receive;
    bool wrong;

    /* What an operation's `begin` makes. All of it is freed after the case. */
    int *indices;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Comm own_comm;
    MPI_Request requests[2];
    MPI_Win window;
    MPI_Group origins, targets;
    MPI_File file;
    double *exposed; /* the window's memory */
};

typedef void trial_action(struct trial *trial);

enum { BLOCK_FOR_EACH_RANK = -1 };

/* Where the two buffers lie, in the program for GPUs. */
enum memory { DEVICE, POOL, MANAGED, HOST_TO_DEVICE };

struct operation {
    const char *name;
    trial_action *step;
    int sizes[MOST_SIZES]; /* in bytes, up to the first 0 */
    trial_action *begin;
    int blocks;  /* that each buffer holds, if more than one */
    int threads; /* that run the steps at once, if any but the main one */
    enum memory memory;
};

/* Each family's list ends with an operation that has no name. */
extern const struct operation message_operations[], datatype_operations[], reduction_operations[],
    collective_operations[], window_operations[], file_operations[], object_operations[],
    thread_operations[];

/* The first number in a rank's data. The others count up from it, and all sums are exact. */
static inline double first_value(const struct trial *trial, int rank)
{
    return 3.0 * (double)trial->step + 4294967296.0 * rank;
}

/* Where blocks lie one after the other. */
static inline double *block_of(const struct trial *trial, double *buffer, int block)
{
    return buffer + (size_t)block * trial->count;
}

/* What the two programs differ in. It is in host.c for the host's memory, and in ../gpu. */
extern const struct family {
    const char *name;
    const struct operation *operations;
} families[];

void prepare_process(void);
void make_buffers(struct trial *trial, enum memory memory, size_t bytes);
void free_buffers(struct trial *trial, enum memory memory);
void set_timing(bool is_timing);
void write_values(double *buffer, int count, double first);
void check_values(struct trial *trial, const double *buffer, int count, double first, int slope);

static inline void write_own(const struct trial *trial, double *buffer, int blocks)
{
    write_values(buffer, blocks * trial->count, first_value(trial, trial->rank));
}

/* Checks a block that was number `block` in the data of `rank`. */
static inline void check_block(struct trial *trial, const double *buffer, int rank, int block)
{
    check_values(trial, buffer, trial->count,
                 first_value(trial, rank) + (double)block * trial->count, 1);
}

/* The root moves on with each step, so that no rank can run far ahead. */
static inline int root_of(const struct trial *trial)
{
    return (int)(trial->step % trial->size);
}

/* Ends the job if there is no memory. */
void *allocate(size_t bytes);

void free_objects(struct trial *trial);

/* Defines a step that makes its objects, uses them once, and frees them. */
#define USED_ONCE(name, begin, step)                                                               \
    static void name(struct trial *trial)                                                          \
    {                                                                                              \
        begin(trial);                                                                              \
        step(trial);                                                                               \
        free_objects(trial);                                                                       \
    }

/* Parts that several families use. */
trial_action step_pingpong, step_exchange, step_burst, step_allreduce, step_bcast, step_alltoall,
    step_scattered, step_neighbours, step_put_fence, step_get_pscw;
trial_action begin_duplicate, begin_indexed, begin_ring, begin_created, begin_allocated;

/* Nanoseconds for a cache line to pass between the first two CPUs. It uses no MPI. */
double time_cache_line(void);
