/* Preloaded into a program of any MPI, appends to the file `stopwatch` the seconds that each rank
 * spends between MPI_Init and MPI_Finalize. No other call passes through it. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

static double start;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* The MPI library's function of the same name. */
#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static void stop(void)
{
    FILE *file = fopen("stopwatch", "a");
    if (file) {
        fprintf(file, "%.6f\n", now() - start);
        fclose(file);
    }
}

int MPI_Init(int *count, char ***words)
{
    int error = REAL(MPI_Init)(count, words);
    start = now();
    return error;
}

int MPI_Init_thread(int *count, char ***words, int required, int *provided)
{
    int error = REAL(MPI_Init_thread)(count, words, required, provided);
    start = now();
    return error;
}

int MPI_Finalize(void)
{
    stop();
    return REAL(MPI_Finalize)();
}
