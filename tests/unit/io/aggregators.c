/* Every host gets an aggregator, however the ranks are placed, and the striping hints shape the
 * number of aggregators and their domains. */
#include "io/aggregators.h"
#include "check.h"

enum { HOST_LIMIT = 200, RANK_LIMIT = 1500 };

static int hosts[RANK_LIMIT];

static int host_of(const void *context, int rank)
{
    return ((const int *)context)[rank];
}

static struct io_aggregators choose(struct file_hints hints, int size)
{
    struct io_aggregators chosen;
    CHECK_EQUAL(io_aggregators_choose(&hints, size, HOST_LIMIT, host_of, hosts, &chosen), 0);
    return chosen;
}

static void check_random_placement(void)
{
    int size = (int)random_between(1, RANK_LIMIT), limit = (int)random_between(1, HOST_LIMIT);
    int ranks[HOST_LIMIT] = {0}, aggregators[HOST_LIMIT] = {0}, used = 0, most = 0;
    for (int rank = 0; rank < size; rank++) {
        hosts[rank] = (int)random_below(random_between(1, limit));
        used += ranks[hosts[rank]]++ == 0;
    }
    int asked = random_below(2) ? (int)random_between(1, size) : 0;
    struct io_aggregators chosen = choose((struct file_hints){.aggregators = asked}, size);
    CHECK_EQUAL(chosen.count, asked ? asked : MIN(size, MAX(used, 64)));
    bool taken[RANK_LIMIT] = {false};
    for (int index = 0; index < chosen.count; index++) {
        int rank = chosen.ranks[index];
        CHECK(rank >= 0 && rank < size && !taken[rank]);
        taken[rank] = true;
        aggregators[hosts[rank]]++;
        most = MAX(most, aggregators[hosts[rank]]);
    }
    for (int host = 0; host < HOST_LIMIT; host++) {
        CHECK(aggregators[host] == ranks[host] || aggregators[host] >= most - 1);
        CHECK(aggregators[host] > 0 || ranks[host] == 0 || chosen.count < used);
    }
    free(chosen.ranks);
}

static int count_with_factor(int64_t factor, int size, int host_count)
{
    for (int rank = 0; rank < size; rank++)
        hosts[rank] = rank % host_count;
    struct io_aggregators chosen = choose((struct file_hints){.striping_factor = factor}, size);
    free(chosen.ranks);
    return chosen.count;
}

int main(void)
{
    random_seed(1);
    for (int i = 0; i < 300; i++)
        check_random_placement();
    CHECK_EQUAL(count_with_factor(12, 1000, 100), 108);
    CHECK_EQUAL(count_with_factor(12, 30, 2), 24);
    CHECK_EQUAL(count_with_factor(12, 100, 100), 100);
    CHECK_EQUAL(count_with_factor(12, 8, 1), 8);
    CHECK_EQUAL(io_domain_size(&(struct file_hints){.buffer_size = 1000}), 1000);
    CHECK_EQUAL(io_domain_size(&(struct file_hints){.buffer_size = 1000, .striping_unit = 300}),
                900);
    CHECK_EQUAL(io_domain_size(&(struct file_hints){.buffer_size = 100, .striping_unit = 300}),
                300);
    return 0;
}
