/* Usage: bench CASE...      prints "CASE MICROSECONDS", or "CASE wrong", for each
 *        bench --list       prints all cases, as FAMILY/OPERATION/SIZE
 *        bench --cache-line prints the nanoseconds that a cache line takes between two CPUs
 *        bench              only starts and ends */
#include "bench.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCHES = 5, FIRST_STEPS = 4, MOST_THREADS = 2, HUNG_SECONDS = 10 };
static const double BATCH_SECONDS = 0.003, CASE_SECONDS = 0.05;

/* New threads take milliseconds to spread over the CPUs. */
enum { THREAD_STEPS = 100 };
static const double THREAD_BATCH_SECONDS = 0.02;

struct worker {
    _Alignas(128) struct trial trial;
    trial_action *step;
    long steps;
    pthread_t thread;
};

static struct worker workers[MOST_THREADS];

static void *take_steps(void *argument)
{
    struct worker *worker = argument;
    for (long left = worker->steps; left > 0; left--) {
        worker->trial.step++;
        worker->step(&worker->trial);
    }
    return NULL;
}

/* Seconds from the first rank's start to the last one's end. Ranks that share a CPU may run one
 * after the other, so their own times would say too little. */
static double time_steps(const struct operation *operation, long steps)
{
    for (int index = 0; index < MOST_THREADS; index++)
        workers[index].steps = steps;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (operation->threads == 0)
        take_steps(workers);
    for (int index = 0; index < operation->threads; index++)
        if (pthread_create(&workers[index].thread, NULL, take_steps, &workers[index]) != 0)
            MPI_Abort(MPI_COMM_WORLD, 1);
    for (int index = 0; index < operation->threads; index++)
        pthread_join(workers[index].thread, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void take_checked_steps(const struct operation *operation, long steps)
{
    set_timing(false);
    time_steps(operation, steps);
    set_timing(true);
}

static int compare_times(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* Doubles the steps until they take `least` seconds, and gives their time. */
static double lengthen(const struct operation *operation, long *steps, double least)
{
    double seconds;
    while ((seconds = time_steps(operation, *steps)) < least)
        *steps *= 2;
    return seconds;
}

/* Finding the length of a batch also warms up. A slow case gets fewer batches. */
static double median_step_seconds(const struct operation *operation)
{
    long steps = operation->threads ? THREAD_STEPS : 1;
    double batch = operation->threads ? THREAD_BATCH_SECONDS : BATCH_SECONDS;
    take_checked_steps(operation, steps);
    double spent = 0, times[BATCHES], seconds = lengthen(operation, &steps, batch / 2);
    /* One of the first steps may have made a connection, or mapped memory. */
    if (steps <= FIRST_STEPS && seconds < CASE_SECONDS)
        seconds = lengthen(operation, &steps, batch / 2);
    steps = (long)((double)steps * batch / seconds) + 1;
    int batches = 0;
    while (batches < BATCHES && (spent < CASE_SECONDS || batches % 2 == 0))
        spent += times[batches++] = time_steps(operation, steps);
    take_checked_steps(operation, 1);
    qsort(times, batches, sizeof *times, compare_times);
    return times[batches / 2] / (double)steps;
}

static void begin_trial(struct trial *trial, const struct operation *operation, int bytes, int tag)
{
    *trial = (struct trial){.comm = MPI_COMM_WORLD,
                            .tag = tag,
                            .count = bytes / (int)sizeof(double),
                            .type = MPI_DATATYPE_NULL,
                            .op = MPI_OP_NULL,
                            .own_comm = MPI_COMM_NULL,
                            .requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL},
                            .window = MPI_WIN_NULL,
                            .origins = MPI_GROUP_NULL,
                            .targets = MPI_GROUP_NULL,
                            .file = MPI_FILE_NULL};
    MPI_Comm_rank(MPI_COMM_WORLD, &trial->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial->size);
    trial->previous = (trial->rank + trial->size - 1) % trial->size;
    trial->next = (trial->rank + 1) % trial->size;
    size_t blocks = operation->blocks == BLOCK_FOR_EACH_RANK ? trial->size : operation->blocks;
    make_buffers(trial, operation->memory, (blocks ? blocks : 1) * bytes);
    if (operation->begin)
        operation->begin(trial);
}

static void run_case(const char *name, const struct operation *operation, int bytes)
{
    alarm(HUNG_SECONDS);
    int used = operation->threads ? operation->threads : 1, wrong = 0;
    for (int index = 0; index < used; index++) {
        workers[index].step = operation->step;
        begin_trial(&workers[index].trial, operation, bytes, index * BURST);
    }
    double seconds = median_step_seconds(operation);
    for (int index = 0; index < used; index++) {
        struct trial *trial = &workers[index].trial;
        wrong |= trial->wrong;
        free_objects(trial);
        free_buffers(trial, operation->memory);
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (workers->trial.rank == 0 && wrong)
        printf("%s wrong\n", name);
    else if (workers->trial.rank == 0)
        printf("%s %.5g\n", name, seconds * 1e6);
    fflush(stdout);
}

/* Runs the case of that name or, without one, lists all. Returns whether it ran. */
static bool visit_cases(const char *wanted)
{
    for (const struct family *family = families; family->name; family++)
        for (const struct operation *each = family->operations; each->name; each++)
            for (const int *bytes = each->sizes; *bytes; bytes++) {
                int unit = (*bytes % KIB == 0) + (*bytes % MIB == 0);
                char name[100];
                snprintf(name, sizeof name, "%s/%s/%d%s", family->name, each->name,
                         *bytes >> 10 * unit, (const char *[]){"B", "KiB", "MiB"}[unit]);
                if (!wanted) {
                    puts(name);
                } else if (strcmp(name, wanted) == 0) {
                    run_case(name, each, *bytes);
                    return true;
                }
            }
    return false;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        visit_cases(NULL);
        return 0;
    }
    if (argc == 2 && strcmp(argv[1], "--cache-line") == 0) {
        printf("%.1f\n", time_cache_line());
        return 0;
    }
    int level = MPI_THREAD_SINGLE, provided;
    for (int index = 1; index < argc; index++)
        if (strstr(argv[index], "threads/") == argv[index])
            level = MPI_THREAD_MULTIPLE;
    prepare_process();
    MPI_Init_thread(NULL, NULL, level, &provided);
    if (provided < level)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int index = 1; index < argc; index++)
        if (!visit_cases(argv[index])) {
            fprintf(stderr, "There is no case %s; --list names them.\n", argv[index]);
            MPI_Abort(MPI_COMM_WORLD, 2);
        }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
