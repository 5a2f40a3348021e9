/* Modules and launches. A kernel's own source runs on the host, with each access checked. */
#include "standin.h"

static inline void *kernel_memory(uint64_t address, unsigned size);
#define KERNEL_MEMORY(address, size, is_store) kernel_memory(address, size)

#include "accelerator/kernels/move.h"
#include "accelerator/kernels/reduce.h"

struct CUmod_st {
    struct object object;
    char text[];
};

struct CUfunc_st {
    struct object object;
    bool is_move;
};

struct launch {
    struct work work;
    bool is_move;
    uint64_t threads;
    union {
        struct move_arguments move;
        struct reduce_arguments reduce;
    };
};

/* The kernel that is running, and the ranges that it has been allowed lately. */
enum { RECENT_RANGES = 4 };
static const struct launch *running;
static struct {
    uintptr_t start, end, hidden_distance;
} recent[RECENT_RANGES];

/* No context has enabled peer access. */
static bool is_within_reach(const struct range *range, CUcontext context)
{
    if (range->kind == RANGE_PINNED || range->kind == RANGE_MANAGED)
        return true;
    return range->context ? range->context == context : range->device == context->device;
}

/* Gives its place in `recent`. */
static COLD int allow_access(uint64_t address, unsigned size)
{
    static int newest;
    const struct range *range =
        range_check(address, size, running->work.known_id, "a kernel accesses");
    if (!is_within_reach(range, running->work.context))
        misuse("a kernel accesses %p, which belongs to another context", (void *)address);
    if (address % size)
        misuse("a kernel accesses %u bytes at %p, which is misaligned", size, (void *)address);
    newest = (newest + 1) % RECENT_RANGES;
    recent[newest].start = range->start;
    recent[newest].end = range->start + range->size;
    recent[newest].hidden_distance = (uintptr_t)hidden_address(address) - address;
    return newest;
}

static inline void *kernel_memory(uint64_t address, unsigned size)
{
    int at = 0;
    while (at < RECENT_RANGES && (address < recent[at].start || address + size > recent[at].end))
        at++;
    if (at == RECENT_RANGES || address & (size - 1))
        at = allow_access(address, size);
    return (void *)(address + recent[at].hidden_distance);
}

static void run_kernel(struct work *work)
{
    running = (struct launch *)work;
    memset(recent, 0, sizeof recent);
    if (running->is_move)
        move_grid(&running->move, running->threads);
    else
        reduce_grid(&running->reduce, running->threads);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    CALL(NEEDS_CONTEXT);
    call_waits();
    if (!strstr(image, ".version ") || !strstr(image, ".target "))
        return CUDA_ERROR_INVALID_PTX;
    size_t size = strlen(image) + 1;
    *module = object_create(current_context(), sizeof **module + size);
    memcpy((*module)->text, image, size);
    return CUDA_SUCCESS;
}

/* The driver loads a kernel only now, by default. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    CALL(NEEDS_CONTEXT);
    call_waits();
    object_check_current(module, "module");
    char entry[100];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    if (!strstr(module->text, entry))
        return CUDA_ERROR_NOT_FOUND;
    *function = object_create(current_context(), sizeof **function);
    (*function)->is_move = strcmp(name, MOVE_KERNEL_NAME) == 0;
    if (!(*function)->is_move && strcmp(name, REDUCE_KERNEL_NAME) != 0)
        misuse("the stand-in lacks the source of kernel %s", name);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                        unsigned threads_z, unsigned shared_size, CUstream stream,
                        void **parameters, void **extra)
{
    CALL(NEEDS_CONTEXT);
    object_check_current(function, "function");
    if (blocks_x == 0 || blocks_x > INT32_MAX || !parameters || extra)
        return CUDA_ERROR_INVALID_VALUE;
    if (blocks_y != 1 || blocks_z != 1 || threads_x != BLOCK_THREADS || threads_y != 1 ||
        threads_z != 1 || shared_size)
        misuse("the kernels take one row of blocks of %d threads", BLOCK_THREADS);
    struct launch *launch = check_allocate(sizeof *launch);
    launch->work.run = run_kernel;
    launch->is_move = function->is_move;
    launch->threads = (uint64_t)blocks_x * threads_x;
    if (launch->is_move)
        memcpy(&launch->move, parameters[0], sizeof launch->move);
    else
        memcpy(&launch->reduce, parameters[0], sizeof launch->reduce);
    stream_add(stream_resolve(stream), &launch->work);
    totals.work++;
    return CUDA_SUCCESS;
}
