/* Communicators of many ranks have one context id, however far the ranks' free slots and
 * generations have drifted apart, and the common constructors gather no table.
 * ranks: 10
 * with: WEFT_COLL_HOST_RANKS=4 */
#include "check.h"
#include "coll/coll.h"
#include "coll/collective.h"
#include "coll/comm_state.h"
#include "comm/calls.h"
#include "init/calls.h"
#include "objects/info.h"
#include "op/op.h"
#include "p2p/matching/context.h"
#include "topo/calls.h"

enum { ROUNDS = 4, OWN = 12, AT_ONCE = 8 };

static struct comm *world, *self, *own[OWN];

/* Each rank makes and frees communicators of its own. */
static void drift(void)
{
    for (int step = 0; step < OWN; step++) {
        struct comm **comm = &own[random_below(OWN)];
        CHECK_EQUAL(*comm ? weft_comm_free(comm) : weft_comm_dup(self, comm), 0);
    }
}

static void check_and_free(struct comm *comm, int size)
{
    CHECK_EQUAL(comm->size, size);
    CHECK(!comm->remote_contexts && !comm->group->members);
    CHECK(context_find(comm->common_context)->comm == comm);
    int one = 1, sum;
    CHECK_EQUAL(
        weft_allreduce(&one, &sum, 1, datatype_predefined(WEFT_INT), op_predefined(WEFT_SUM), comm),
        0);
    CHECK_EQUAL(sum, size);
    if (comm->group == world->group)
        CHECK(coll_state(comm)->host_map == coll_state(world)->host_map);
    CHECK_EQUAL(weft_comm_free(&comm), 0);
    drift();
}

/* Only the latest collectives are in the log, so this follows each constructor. On one host, the
 * setup of a shared segment would be among them. */
static void check_no_table(struct comm *comm, int size)
{
    for (int i = 0; coll_state(world)->host_map && i < CALL_LOG_LENGTH; i++) {
        const struct call_log_entry *entry = &coll_state(world)->call_log.entries[i];
        CHECK(entry->tag == 0 || entry->kind == COLL_ALLREDUCE);
    }
    CHECK_EQUAL(comm != NULL, world->rank < size);
    if (comm)
        check_and_free(comm, size);
}

static void duplicate_at_once(void)
{
    struct comm *copies[AT_ONCE];
    struct request *requests[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) {
        CHECK_EQUAL(weft_comm_idup(world, &copies[i], &requests[i]), 0);
        drift();
    }
    for (int i = AT_ONCE - 1; i >= 0; i--) {
        CHECK_EQUAL(request_wait(requests[i]), 0);
        request_destroy(requests[i]);
        check_no_table(copies[i], world->size);
    }
}

static void construct_without_tables(int round)
{
    struct comm *comm;
    int size = world->size, fewer = size - round % 2, next = (world->rank + 1) % size;
    int previous = (world->rank + size - 1) % size;
    CHECK_EQUAL(weft_comm_dup(world, &comm), 0);
    check_no_table(comm, size);
    CHECK_EQUAL(weft_cart_create(world, 1, &fewer, &(int){0}, &comm), 0);
    check_no_table(comm, fewer);
    CHECK_EQUAL(weft_dist_graph_create_adjacent(world, 1, &previous, WEFT_UNWEIGHTED, 1, &next,
                                                WEFT_UNWEIGHTED, NULL, &comm),
                0);
    check_no_table(comm, size);
    CHECK_EQUAL(weft_comm_create_group(world, world->group, round, &comm), 0);
    check_no_table(comm, size);
    /* Unlike MPI_COMM_TYPE_SHARED, this gives the host over every transport. */
    struct info *info;
    CHECK_EQUAL(info_create(&info), 0);
    CHECK_EQUAL(info_set(info, "mpi_hw_resource_type", "hwloc://Machine"), 0);
    CHECK_EQUAL(
        weft_comm_split_type(world, WEFT_COMM_TYPE_HW_GUIDED, round % 2 * world->rank, info, &comm),
        0);
    info_destroy(info);
    check_no_table(comm, size);
    duplicate_at_once();
}

static void split(void)
{
    struct comm *comm;
    int last = world->size - 1;
    CHECK_EQUAL(weft_comm_split(world, world->rank == last ? WEFT_UNDEFINED : 0, 0, &comm), 0);
    if (world->rank != last)
        check_and_free(comm, last);
    CHECK_EQUAL(weft_comm_split(world, WEFT_UNDEFINED, 0, &comm), 0);
    CHECK(!comm);
    CHECK_EQUAL(weft_comm_split_type(world, WEFT_COMM_TYPE_SHARED, -world->rank, NULL, &comm), 0);
    CHECK(comm->size == 1 || comm->rank == last - world->rank);
    check_and_free(comm, comm->size);
}

int main(void)
{
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    world = object_find(OBJECT_COMM, WEFT_COMM_WORLD);
    self = object_find(OBJECT_COMM, WEFT_COMM_SELF);
    random_seed(world->rank);
    drift();
    for (int round = 0; round < ROUNDS; round++)
        construct_without_tables(round);
    for (int round = 0; round < ROUNDS; round++)
        split();
    for (int i = 0; i < OWN; i++)
        CHECK_EQUAL(own[i] ? weft_comm_free(&own[i]) : 0, 0);
    CHECK_EQUAL(weft_finalize(), 0);
    global_unlock();
    return 0;
}
