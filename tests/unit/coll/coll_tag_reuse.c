/* A collective whose tag has come round again keeps out of the way of a pending one with that tag.
 * The counts are set forward, in place of half a million calls.
 * ranks: 4 */
#include "check.h"
#include "coll/coll.h"
#include "coll/comm_state.h"
#include "coll/tag.h"
#include "init/calls.h"
#include "progress/global_lock.h"

#include <unistd.h>

enum { LONG_COUNT = 1 << 20 };

static struct comm *world;

static void finish(struct request *request)
{
    CHECK_EQUAL(request_wait(request), 0);
    request_destroy(request);
}

/* Rank 2 forwards rank 0's data to rank 3 when it has all of it. The first message is long, and
 * rank 0 stays out of MPI after its RTS, so the second could be forwarded before it. */
static void overtake(bool blocking)
{
    static int first_words[LONG_COUNT];
    struct datatype *type = datatype_predefined(WEFT_INT);
    int second_word = world->rank == 0 ? 20 : 0;
    struct request *first, *second = NULL;
    first_words[LONG_COUNT - 1] = world->rank == 0 ? 10 : 0;
    CHECK_EQUAL(weft_ibcast(first_words, LONG_COUNT, type, 0, world, &first), 0);
    coll_state(world)->count += TAG_EXACT_NUMBERS - 1;
    CHECK_EQUAL(blocking ? weft_bcast(&second_word, 1, type, 0, world)
                         : weft_ibcast(&second_word, 1, type, 0, world, &second),
                0);
    if (world->rank == 0)
        usleep(100000);
    if (second)
        finish(second);
    finish(first);
    CHECK_EQUAL(first_words[LONG_COUNT - 1], 10);
    CHECK_EQUAL(second_word, 20);
}

static void run_out_of_persistent_numbers(void)
{
    struct request *kept, *next;
    CHECK_EQUAL(weft_barrier_init(world, &kept), 0);
    coll_state(world)->persistent_count = TAG_PERSISTENT_NUMBERS;
    CHECK_EQUAL(error_class(weft_barrier_init(world, &next)), WEFT_ERR_OTHER);
    request_destroy(kept);
    CHECK_EQUAL(weft_barrier_init(world, &next), 0);
    request_destroy(next);
}

int main(void)
{
    setenv("WEFT_COLL_BCAST", "tree", 1);
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    world = object_find(OBJECT_COMM, WEFT_COMM_WORLD);
    CHECK_EQUAL(weft_barrier(world), 0);
    coll_state(world)->count += TAG_EXACT_NUMBERS;
    overtake(false);
    overtake(true);
    run_out_of_persistent_numbers();
    CHECK_EQUAL(weft_finalize(), 0);
    global_unlock();
    return 0;
}
