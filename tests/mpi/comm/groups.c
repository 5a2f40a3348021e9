/* Random group operations against plain lists of world ranks.
 * ranks: 1 7 */
#include "check.h"

#include <mpi.h>

enum { MOST = 8, KEPT = 12, ROUNDS = 3000, MANY_RANKS = 40 };

struct group_model {
    MPI_Group group;
    int size, members[MOST];
};

static MPI_Group world;
static int rank, size;

static int position(const struct group_model *model, int member)
{
    for (int i = 0; i < model->size; i++)
        if (model->members[i] == member)
            return i;
    return MPI_UNDEFINED;
}

static void add_where(struct group_model *to, const struct group_model *from,
                      const struct group_model *other, bool in)
{
    for (int i = 0; i < from->size; i++)
        if ((position(other, from->members[i]) != MPI_UNDEFINED) == in)
            to->members[to->size++] = from->members[i];
}

static struct group_model combine(const struct group_model *a, const struct group_model *b)
{
    struct group_model result = {0};
    switch (random_below(3)) {
    case 0:
        result = *a;
        add_where(&result, b, a, false);
        MPI_Group_union(a->group, b->group, &result.group);
        break;
    case 1:
        add_where(&result, a, b, true);
        MPI_Group_intersection(a->group, b->group, &result.group);
        break;
    default:
        add_where(&result, a, b, false);
        MPI_Group_difference(a->group, b->group, &result.group);
    }
    return result;
}

static struct group_model choose(const struct group_model *from)
{
    struct group_model chosen = {0}, rest = {0};
    int ranks[MOST], range[1][3];
    bool by_range = from->size > 0 && random_below(2);
    if (by_range) {
        int first = random_below(from->size), last = random_below(from->size);
        int stride = random_between(1, 3) * (first <= last ? 1 : -1);
        memcpy(range, (int[]){first, last, stride}, sizeof range);
        for (int i = first; stride > 0 ? i <= last : i >= last; i += stride)
            chosen.members[chosen.size++] = from->members[i];
    }
    for (int tries = 0; !by_range && tries < 2 * from->size; tries++) {
        int i = random_below(from->size);
        if (position(&chosen, from->members[i]) == MPI_UNDEFINED) {
            ranks[chosen.size] = i;
            chosen.members[chosen.size++] = from->members[i];
        }
    }
    add_where(&rest, from, &chosen, false);
    bool include = random_below(3);
    struct group_model *result = include ? &chosen : &rest;
    if (by_range)
        (include ? MPI_Group_range_incl : MPI_Group_range_excl)(from->group, 1, range,
                                                                &result->group);
    else
        (include ? MPI_Group_incl : MPI_Group_excl)(from->group, chosen.size, ranks,
                                                    &result->group);
    return *result;
}

static void verify(const struct group_model *model, const struct group_model *other)
{
    int value, asked[MANY_RANKS], answers[MANY_RANKS];
    MPI_Group_size(model->group, &value);
    CHECK_EQUAL(value, model->size);
    MPI_Group_rank(model->group, &value);
    CHECK_EQUAL(value, position(model, rank));
    CHECK_EQUAL(model->group == MPI_GROUP_EMPTY, model->size == 0);

    int count = random_below(MANY_RANKS);
    for (int i = 0; i < count; i++)
        asked[i] = random_below(9) ? random_below(size) : MPI_PROC_NULL;
    MPI_Group_translate_ranks(world, count, asked, model->group, answers);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(answers[i], asked[i] == MPI_PROC_NULL ? asked[i] : position(model, asked[i]));

    struct group_model common = {0};
    add_where(&common, model, other, true);
    int expected = MPI_UNEQUAL;
    if (common.size == model->size && common.size == other->size)
        expected = memcmp(model->members, other->members, model->size * sizeof(int)) ? MPI_SIMILAR
                                                                                     : MPI_IDENT;
    MPI_Group_compare(model->group, other->group, &value);
    CHECK_EQUAL(value, expected);
}

static void test_refusals(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Group group;
    int answer;
    CHECK_EQUAL(MPI_Group_incl(world, 2, (int[]){0, 0}, &group), MPI_ERR_RANK);
    CHECK_EQUAL(MPI_Group_excl(world, 1, &size, &group), MPI_ERR_RANK);
    CHECK_EQUAL(MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &group), MPI_ERR_ARG);
    CHECK_EQUAL(MPI_Group_range_incl(world, 1, (int[][3]){{0, INT32_MAX, 1}}, &group),
                MPI_ERR_RANK);
    CHECK_EQUAL(MPI_Group_translate_ranks(world, 1, &size, world, &answer), MPI_ERR_RANK);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    struct group_model kept[KEPT] = {{.group = world, .size = size}};
    for (int i = 0; i < size; i++)
        kept[0].members[i] = i;
    for (int i = 1; i < KEPT; i++)
        kept[i] = choose(&kept[0]);
    for (int round = 0; round < ROUNDS; round++) {
        const struct group_model *a = &kept[random_below(KEPT)], *b = &kept[random_below(KEPT)];
        struct group_model made = random_below(2) ? choose(a) : combine(a, b);
        verify(&made, a);
        struct group_model *replaced = &kept[random_between(1, KEPT - 1)];
        MPI_Group_free(&replaced->group);
        CHECK(replaced->group == MPI_GROUP_NULL);
        *replaced = made;
    }
    test_refusals();
    for (int i = 0; i < KEPT; i++)
        MPI_Group_free(&kept[i].group);
    MPI_Finalize();
}
