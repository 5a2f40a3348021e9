#include "diagnostics/profile/one_sided.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *key, *title;
    const char *functions; /* without "MPI_" and "_c", and with a space on each side */
} kinds[ONE_SIDED_KINDS] = {
    {"put", "Put", " Put Rput "},
    {"get", "Get", " Get Rget "},
    {"accumulate", "Accumulate", " Accumulate Raccumulate Get_accumulate Rget_accumulate "},
    {"atomic", "Fetch and op, compare and swap", " Fetch_and_op Compare_and_swap "},
    {"fence", "Fence", " Win_fence "},
    {"post_start", "Post, start, complete, wait",
     " Win_post Win_start Win_complete Win_wait Win_test "},
    {"lock", "Lock, unlock", " Win_lock Win_lock_all Win_unlock Win_unlock_all "},
    {"flush", "Flush, sync",
     " Win_flush Win_flush_all Win_flush_local Win_flush_local_all Win_sync "},
};

static void add_site(struct one_sided_profile *sums, const struct profile_site *site)
{
    const char *name = site->function + strnlen(site->function, strlen("MPI_"));
    size_t length = strlen(name);
    if (length > strlen("_c") && strcmp(name + length - strlen("_c"), "_c") == 0)
        length -= strlen("_c");
    char word[FUNCTION_NAME_SIZE + 2];
    snprintf(word, sizeof word, " %.*s ", (int)length, name);
    for (int kind = 0; kind < ONE_SIDED_KINDS; kind++) {
        if (strstr(kinds[kind].functions, word)) {
            call_cost_add(&sums->kinds[kind].cost, &site->cost);
            sums->calls += site->cost.calls;
        }
    }
}

struct one_sided_profile one_sided_of(const struct job_profile *profile)
{
    struct one_sided_profile sums = {0};
    for (int kind = 0; kind < ONE_SIDED_KINDS; kind++)
        sums.kinds[kind] = (struct one_sided_kind){kinds[kind].key, kinds[kind].title, {0}};
    for (const struct profile_site *site = profile->site_list; site; site = site->next)
        add_site(&sums, site);
    for (int cell = 0; cell < MAP_SIDE; cell++) {
        sums.operations += profile->targeted[cell];
        if (profile->targeted[cell] > profile->targeted[sums.busiest_cell])
            sums.busiest_cell = cell;
    }
    return sums;
}
