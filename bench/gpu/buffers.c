/* Buffers on a GPU, through CUDA's driver API, so that building needs no toolkit. */
#include "gpu.h"

#include <stdio.h>
#include <stdlib.h>

/* A CUdeviceptr is passed as a pointer is. */
int cuInit(unsigned flags);
int cuDeviceGetCount(int *count);
int cuDeviceGet(int *device, int ordinal);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(double **start, size_t size);
int cuMemAllocAsync(double **start, size_t size, void *stream);
int cuMemAllocManaged(double **start, size_t size, unsigned flags);
int cuMemAllocHost_v2(double **start, size_t size);
int cuMemFree_v2(double *start);
int cuMemFreeAsync(double *start, void *stream);
int cuMemPrefetchAsync(const double *start, size_t size, int device, void *stream);
int cuMemcpy(double *to, const double *from, size_t size);
int cuMemcpyAsync(double *to, const double *from, size_t size, void *stream);

enum { ATTACH_GLOBAL = 1 };

static void check_result(int result, const char *call)
{
    if (result != 0) {
        fprintf(stderr, "bench: %s failed with CUDA's error %d\n", call, result);
        exit(1);
    }
}

#define CUDA(call) check_result(call, #call)

bool is_checking;
static bool is_managed;
static int device;
static double *piece; /* pinned */

/* Open MPI needs the device to be chosen before MPI_Init. Weft sets its variable too. */
void prepare_process(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    int count;
    void *context;
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    CUDA(cuDeviceGet(&device, rank ? (int)strtol(rank, NULL, 10) % count : 0));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuMemAllocHost_v2(&piece, PIECE_COUNT * sizeof *piece));
}

void start_copy(double *to, const double *from, int count)
{
    CUDA(cuMemcpyAsync(to, from, count * sizeof *to, NULL));
}

void finish_copies(void)
{
    CUDA(cuCtxSynchronize());
}

/* Brings managed memory to the device, as a kernel that uses it would. */
static void touch(const double *buffer, size_t bytes)
{
    if (is_managed) {
        CUDA(cuMemPrefetchAsync(buffer, bytes, device, NULL));
        finish_copies();
    }
}

static double *allocate_on_device(enum memory memory, size_t bytes)
{
    double *start;
    if (memory == POOL)
        CUDA(cuMemAllocAsync(&start, bytes, NULL));
    else if (memory == MANAGED)
        CUDA(cuMemAllocManaged(&start, bytes, ATTACH_GLOBAL));
    else
        CUDA(cuMemAlloc_v2(&start, bytes));
    touch(start, bytes);
    return start;
}

static void free_on_device(enum memory memory, double *start)
{
    CUDA(memory == POOL ? cuMemFreeAsync(start, NULL) : cuMemFree_v2(start));
}

void make_buffers(struct trial *trial, enum memory memory, size_t bytes)
{
    is_managed = memory == MANAGED;
    trial->send = memory == HOST_TO_DEVICE ? allocate(bytes) : allocate_on_device(memory, bytes);
    trial->receive = allocate_on_device(memory, bytes);
    finish_copies();
}

void free_buffers(struct trial *trial, enum memory memory)
{
    if (memory == HOST_TO_DEVICE)
        free(trial->send);
    else
        free_on_device(memory, trial->send);
    free_on_device(memory, trial->receive);
    finish_copies();
}

void set_timing(bool is_timing)
{
    is_checking = !is_timing;
}

static int next_piece(int left)
{
    return left < PIECE_COUNT ? left : PIECE_COUNT;
}

static void copy_and_wait(double *to, const double *from, int count)
{
    CUDA(cuMemcpy(to, from, count * sizeof *to));
    finish_copies();
}

const double *fetch_values(const double *buffer, int count)
{
    copy_and_wait(piece, buffer, count);
    return piece;
}

void write_values(double *buffer, int count, double first)
{
    for (int done = 0; is_checking && done < count; done += PIECE_COUNT) {
        int length = next_piece(count - done);
        for (int index = 0; index < length; index++)
            piece[index] = first + (done + index);
        copy_and_wait(buffer + done, piece, length);
    }
    touch(buffer, count * sizeof *buffer);
}

void check_values(struct trial *trial, const double *buffer, int count, double first, int slope)
{
    touch(buffer, count * sizeof *buffer);
    long mistakes = 0;
    for (int done = 0; is_checking && done < count; done += PIECE_COUNT) {
        int length = next_piece(count - done);
        const double *values = fetch_values(buffer + done, length);
        for (int index = 0; index < length; index++)
            mistakes += values[index] != first + slope * (done + index);
    }
    trial->wrong |= mistakes > 0;
}
