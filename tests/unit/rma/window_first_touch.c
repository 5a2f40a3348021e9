/* Each rank allocates the pages of its own part of a shared window, and no others, before the
 * program can touch them. A shortage on one rank is an error on all.
 * ranks: 3 */
#include "check.h"
#include "init/calls.h"
#include "progress/global_lock.h"
#include "rma/calls.h"
#include "rma/window.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PART = 4 * MIB };

static struct comm *world;
static off_t backed; /* by calls that are too long to be the transport's own */
static bool is_short_of_memory;

/* In place of the C library's. */
int fallocate(int descriptor, int mode, off_t offset, off_t size)
{
    if (mode == 0 && size >= PART && is_short_of_memory) {
        errno = ENOMEM;
        return -1;
    }
    backed += mode == 0 && size >= PART ? size : 0;
    return (int)syscall(SYS_fallocate, descriptor, mode, offset, size);
}

static void allocate_shared(int64_t size)
{
    void *memory;
    struct window *window;
    backed = 0;
    int error = weft_win_allocate_shared(size, 1, NULL, world, &memory, &window);
    if (error_class(error) == WEFT_ERR_RMA_SHARED)
        test_skip("the transport shares no memory");
    CHECK_EQUAL(error, 0);
    CHECK(backed >= size && backed < size + PART / 2);
    CHECK_EQUAL(weft_win_free(&window), 0);
}

static void run_short(int rank)
{
    void *memory;
    struct window *window;
    is_short_of_memory = world->rank == rank;
    CHECK_EQUAL(error_class(weft_win_allocate_shared(PART, 1, NULL, world, &memory, &window)),
                WEFT_ERR_NO_MEM);
    is_short_of_memory = false;
}

int main(void)
{
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    world = object_find(OBJECT_COMM, WEFT_COMM_WORLD);
    allocate_shared(PART);
    allocate_shared(world->rank * (int64_t)(PART + 1));
    for (int rank = 0; rank < world->size; rank++)
        run_short(rank);
    allocate_shared(PART);
    CHECK_EQUAL(weft_finalize(), 0);
    global_unlock();
    return 0;
}
