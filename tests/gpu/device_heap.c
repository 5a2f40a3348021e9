/* Gives an ordinary MPI program device buffers without a change to it. The linker sends its own
 * calls of malloc and its kin here, and it gets memory that Weft takes for a device's, though the
 * CPU can reach it. So the program may do all that it does with host buffers, at any time.
 *
 * A real GPU has only managed memory of that sort. The stand-in lets the CPU at any kind, so there
 * the kinds are drawn at random, and static variables and the main thread's stack count too. */
#include "gpu.h"

#include <pthread.h>

/* Larger blocks, and those beyond so many in all, stay on the host. */
static const size_t BLOCK_SIZE_LIMIT = 32 << 20, TOTAL_LIMIT = 256 << 20;
enum { BLOCK_COUNT_LIMIT = 2000 };

int __real_main(int argc, char **argv);
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *start, size_t size);
void __real_free(void *start);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu_buffer blocks[BLOCK_COUNT_LIMIT];
static size_t block_count, total_size;

/* The program's random numbers are apart from these, as each file has its own state. */
static enum memory_kind next_kind(void)
{
    if (!random_state)
        random_seed(gpu_local_rank());
    enum memory_kind kind = random_memory_kind();
    return !standin ? MANAGED_MEMORY : kind == HOST_MEMORY ? DEVICE_MEMORY : kind;
}

/* Leaves the thread without a context, so Weft must bring the buffer's. */
static struct gpu_buffer allocate_exposed(enum memory_kind kind, size_t size)
{
    CU(CtxPushCurrent_v2, gpu_context);
    struct gpu_buffer block = gpu_allocate(kind, size);
    CU(CtxPopCurrent_v2, &(CUcontext){0});
    if (standin) { /* it may have two mappings */
        standin->expose(block.start);
        standin->expose(block.start + size - 1);
    }
    return block;
}

static void *allocate_block(size_t size)
{
    void *start = NULL;
    pthread_mutex_lock(&lock);
    if (size && size <= BLOCK_SIZE_LIMIT && total_size + size <= TOTAL_LIMIT &&
        block_count < BLOCK_COUNT_LIMIT) {
        blocks[block_count] = allocate_exposed(next_kind(), size);
        start = blocks[block_count++].start;
        total_size += size;
    }
    pthread_mutex_unlock(&lock);
    return start;
}

/* Takes it out of the table. Its start is NULL if it is on the host. */
static struct gpu_buffer take_block(const void *start)
{
    struct gpu_buffer found = {0};
    pthread_mutex_lock(&lock);
    for (size_t at = block_count; at-- > 0 && !found.start;)
        if (blocks[at].start == start) {
            found = blocks[at];
            blocks[at] = blocks[--block_count];
            total_size -= found.size;
        }
    pthread_mutex_unlock(&lock);
    return found;
}

static void free_block(struct gpu_buffer block)
{
    CU(CtxPushCurrent_v2, gpu_context);
    gpu_free(block);
    CU(CtxPopCurrent_v2, &(CUcontext){0});
}

void *__wrap_malloc(size_t size)
{
    void *start = allocate_block(size);
    return start ? start : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    void *start = allocate_block(count * size);
    return start ? memset(start, 0, count * size) : __real_calloc(count, size);
}

void *__wrap_realloc(void *start, size_t size)
{
    struct gpu_buffer old = take_block(start);
    if (!old.start)
        return __real_realloc(start, size);
    void *moved = __wrap_malloc(size);
    CHECK(moved);
    memcpy(moved, start, size < old.size ? size : old.size);
    free_block(old);
    return moved;
}

void __wrap_free(void *start)
{
    struct gpu_buffer block = take_block(start);
    if (block.start)
        free_block(block);
    else
        __real_free(start);
}

static void adopt_variables(void)
{
    extern char __data_start[], _end[];
    pthread_attr_t attributes;
    void *stack;
    size_t stack_size;
    standin->adopt(__data_start, (size_t)(_end - __data_start));
    CHECK_EQUAL(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstack(&attributes, &stack, &stack_size);
    pthread_attr_destroy(&attributes);
    standin->adopt(stack, stack_size);
}

int __wrap_main(int argc, char **argv)
{
    gpu_start();
    if (standin)
        adopt_variables();
    CU(CtxSetCurrent, NULL);
    return __real_main(argc, argv);
}
