/* Groups of every shape find their members as a scan does, and evenly spaced ones keep no list. */
#include "base/constants.h"
#include "bootstrap/bootstrap.h"
#include "check.h"
#include "objects/group.h"

enum { PROCESSES = 200, ROUNDS = 300 };
enum shape { SPACED, FALLING, RISING, SHUFFLED, SHAPES };

static int draw_members(enum shape shape, int *members)
{
    int size = 0, stride = (int)random_between(1, 9);
    for (int process = (int)random_below(PROCESSES); process < PROCESSES; process += stride) {
        members[size++] = shape == FALLING ? PROCESSES - 1 - process : process;
        if (shape >= RISING)
            stride = (int)random_between(1, 9);
    }
    for (int rank = 1; shape == SHUFFLED && rank < size; rank++) {
        int other = (int)random_below(rank + 1), moved = members[other];
        members[other] = members[rank];
        members[rank] = moved;
    }
    return size;
}

int main(void)
{
    this_job.size = PROCESSES - 3;
    for (int round = 0; round < ROUNDS; round++) {
        enum shape shape = round % SHAPES;
        int members[PROCESSES], size = draw_members(shape, members);
        struct group *group;
        CHECK_EQUAL(group_from_list(members, size, NULL, &group), 0);
        CHECK(shape >= RISING || !group->members);
        CHECK(shape == SHUFFLED || !group->by_process);
        bool has_remote = false;
        for (int process = 0; process < PROCESSES; process++) {
            int expected = WEFT_UNDEFINED;
            for (int rank = 0; rank < size; rank++)
                expected = members[rank] == process ? rank : expected;
            CHECK_EQUAL(group_rank_of(group, process), expected);
            has_remote |= expected != WEFT_UNDEFINED && process >= this_job.size;
        }
        CHECK_EQUAL(group_is_of_this_job(group), !has_remote);
        group_release(group);
    }
    return 0;
}
