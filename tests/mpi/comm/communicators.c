/* Every way of making a communicator, chained at random, against lists of world ranks. Ranks hold
 * different numbers of communicators, so their contexts differ.
 * ranks: 1 2 5 9
 * errs: messages freed */
#include "check.h"

#include <mpi.h>

enum { MOST = 9, RANK_ROUNDS = 100, DEPTH = 5 };

struct comm_side {
    int size, members[MOST];
};

/* An intracommunicator has no remote side. */
struct comm_model {
    MPI_Comm comm;
    struct comm_side local, remote;
};

static int rank, size;
static MPI_Group world;
static int colors[MOST], keys[MOST]; /* by world rank, and the same everywhere */

static void check_members(MPI_Group group, const struct comm_side *side)
{
    MPI_Group expected;
    int result;
    MPI_Group_incl(world, side->size, side->members, &expected);
    MPI_Group_compare(group, expected, &result);
    CHECK_EQUAL(result, MPI_IDENT);
    MPI_Group_free(&expected);
    MPI_Group_free(&group);
}

static void verify(const struct comm_model *model)
{
    int inter, own, count, heard[MOST];
    MPI_Group group;
    MPI_Comm_test_inter(model->comm, &inter);
    CHECK_EQUAL(inter, model->remote.size > 0);
    MPI_Comm_rank(model->comm, &own);
    CHECK_EQUAL(model->local.members[own], rank);
    MPI_Comm_group(model->comm, &group);
    check_members(group, &model->local);
    const struct comm_side *peers = inter ? &model->remote : &model->local;
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(model->comm, &count);
    CHECK_EQUAL(count, peers->size);
    if (inter) {
        MPI_Comm_remote_group(model->comm, &group);
        check_members(group, peers);
    }
    MPI_Allgather(&rank, 1, MPI_INT, heard, 1, MPI_INT, model->comm);
    CHECK(memcmp(heard, peers->members, count * sizeof(int)) == 0);
}

/* The members of one colour, by key and then by position. */
static struct comm_side pick(const struct comm_side *from, int color)
{
    struct comm_side picked = {0};
    for (int key = -1; key <= 1; key++)
        for (int i = 0; i < from->size; i++)
            if (colors[from->members[i]] == color && keys[from->members[i]] == key)
                picked.members[picked.size++] = from->members[i];
    return picked;
}

static struct comm_model split(const struct comm_model *parent)
{
    bool inter = parent->remote.size > 0;
    int way = random_below(inter ? 2 : 3);
    for (int i = 0; i < size; i++)
        if (random_below(8) == 0 || (inter && way == 1 && colors[i] == 1))
            colors[i] = MPI_UNDEFINED;
    int color = colors[rank], wanted = color == MPI_UNDEFINED ? 0 : color;
    struct comm_model child = {.local = pick(&parent->local, wanted),
                               .remote = pick(&parent->remote, wanted)};
    MPI_Group group;
    MPI_Group_incl(world, child.local.size, child.local.members, &group);
    if (way == 0)
        MPI_Comm_split(parent->comm, color, keys[rank] * INT32_MAX, &child.comm);
    else if (way == 1)
        MPI_Comm_create(parent->comm, group, &child.comm);
    else
        MPI_Comm_create_group(parent->comm, group, 7, &child.comm);
    MPI_Group_free(&group);
    CHECK_EQUAL(child.comm == MPI_COMM_NULL, color != wanted || (inter && child.remote.size == 0));
    return child;
}

static struct comm_model duplicate(const struct comm_model *parent)
{
    struct comm_model child = *parent;
    MPI_Request request = MPI_REQUEST_NULL;
    if (random_below(2))
        MPI_Comm_dup(parent->comm, &child.comm);
    else
        MPI_Comm_idup(parent->comm, &child.comm, &request);
    verify(parent);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    int result;
    MPI_Comm_compare(parent->comm, child.comm, &result);
    CHECK_EQUAL(result, MPI_CONGRUENT);
    return child;
}

static struct comm_model create_intercomm(const struct comm_model *parent)
{
    struct comm_model child = {.local = pick(&parent->local, colors[rank]),
                               .remote = pick(&parent->local, !colors[rank])};
    if (child.remote.size == 0)
        return duplicate(parent);
    MPI_Comm half;
    MPI_Comm_split(parent->comm, colors[rank], keys[rank], &half);
    MPI_Intercomm_create(half, child.local.size - 1, MPI_COMM_WORLD,
                         child.remote.members[child.remote.size - 1], 3, &child.comm);
    MPI_Comm_free(&half);
    return child;
}

static struct comm_model merge(const struct comm_model *parent)
{
    int own = parent->local.members[0], other = parent->remote.members[0];
    bool last = colors[own] != colors[other] ? colors[own] : own > other;
    struct comm_model child = {.local = last ? parent->remote : parent->local};
    const struct comm_side *second = last ? &parent->local : &parent->remote;
    for (int i = 0; i < second->size; i++)
        child.local.members[child.local.size++] = second->members[i];
    MPI_Intercomm_merge(parent->comm, colors[own] * 5, &child.comm);
    return child;
}

static void descend(const struct comm_model *parent, int round, int depth)
{
    random_seed(round * DEPTH + depth);
    for (int i = 0; i < size; i++) {
        colors[i] = random_below(2);
        keys[i] = random_between(-1, 1);
    }
    MPI_Comm ballast = MPI_COMM_NULL;
    if (random_below(2) == colors[rank])
        MPI_Comm_dup(MPI_COMM_SELF, &ballast);
    int way = random_below(4);
    struct comm_model child = way == 0                  ? split(parent)
                              : way == 1                ? duplicate(parent)
                              : parent->remote.size > 0 ? (way == 2 ? split(parent) : merge(parent))
                                                        : create_intercomm(parent);
    if (child.comm != MPI_COMM_NULL) {
        verify(&child);
        if (depth + 1 < DEPTH)
            descend(&child, round, depth + 1);
        MPI_Comm_free(&child.comm);
    }
    if (ballast != MPI_COMM_NULL)
        MPI_Comm_free(&ballast);
}

static void test_comparison(void)
{
    MPI_Comm reversed;
    int result;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Comm_compare(reversed, reversed, &result);
    CHECK_EQUAL(result, MPI_IDENT);
    MPI_Comm_compare(MPI_COMM_WORLD, reversed, &result);
    CHECK_EQUAL(result, size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    MPI_Comm_compare(MPI_COMM_SELF, reversed, &result);
    CHECK_EQUAL(result, size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    MPI_Comm_free(&reversed);
}

/* The next communicator takes the freed one's slot, and must not get its message. */
static void test_freeing_while_in_use(void)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 0; round < 3; round++) {
        MPI_Comm comm, copy;
        MPI_Request requests[4];
        int heard = -1;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Irecv(&heard, 1, MPI_INT, previous, MPI_ANY_TAG, comm, &requests[0]);
        MPI_Isend(&round, 1, MPI_INT, next, 0, comm, &requests[1]);
        MPI_Isend(&size, 1, MPI_INT, next, 1, comm, &requests[2]); /* nobody receives it */
        MPI_Comm_idup(comm, &copy, &requests[3]);
        MPI_Comm_free(&comm);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        CHECK_EQUAL(heard, round);
        MPI_Barrier(copy);
        MPI_Comm_free(&copy);
    }
}

static void test_refusals(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm comm = MPI_COMM_WORLD, same;
    int count;
    CHECK_EQUAL(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_EQUAL(MPI_Comm_split(MPI_COMM_WORLD, -7, 0, &comm), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Comm_remote_size(MPI_COMM_WORLD, &count), MPI_ERR_COMM);
    CHECK_EQUAL(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, &comm), MPI_ERR_COMM);
    CHECK_EQUAL(MPI_Intercomm_create(MPI_COMM_WORLD, size, MPI_COMM_WORLD, 0, 0, &comm),
                MPI_ERR_RANK);
    /* Only the leader can see this one, but all must hear of it. */
    CHECK_EQUAL(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, size, 0, &comm),
                MPI_ERR_RANK);
    CHECK_EQUAL(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 0, 0, &comm), MPI_ERR_COMM);
    if (size > 1)
        CHECK_EQUAL(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    CHECK_EQUAL(MPI_Comm_dup(MPI_COMM_WORLD, &comm), MPI_SUCCESS);
    same = comm;
    CHECK_EQUAL(MPI_Comm_free(&comm), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Comm_free(&same), MPI_ERR_COMM);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    struct comm_model all = {.comm = MPI_COMM_WORLD, .local.size = size};
    for (int i = 0; i < size; i++)
        all.local.members[i] = i;
    for (int round = 0; round < RANK_ROUNDS / size; round++)
        descend(&all, round, 0);
    test_comparison();
    test_freeing_while_in_use();
    test_refusals();
    MPI_Group_free(&world);
    MPI_Finalize();
}
