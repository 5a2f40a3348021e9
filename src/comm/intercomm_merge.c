/* MPI_Intercomm_merge. The colour of a split entry carries the argument `high`. */
#include "comm/calls.h"
#include "comm/construct.h"
#include "comm/split_table.h"

#include <string.h>

/* The group that said "high" goes last. If both or neither did, both sides must still agree. */
static bool goes_last(const struct comm *inter, bool high, bool remote_high)
{
    if (high != remote_high)
        return high;
    return process_precedes(group_process(inter->remote_group, 0), group_process(inter->group, 0));
}

static int merge(struct comm *inter, bool high, struct split_table *table, struct comm *merged)
{
    struct split_entry *entries = table->entries;
    TRY(split_allgather(inter, high, 0, merged, entries));
    bool last = goes_last(inter, high, entries[0].color);
    int local_start = last ? inter->remote_size : 0, remote_start = last ? 0 : inter->size;
    memmove(entries + remote_start, entries, inter->remote_size * sizeof *entries);
    TRY(split_allgather(inter->local, high, 0, merged, entries + local_start));

    for (int rank = 0; rank < inter->size; rank++)
        table->processes[local_start + rank] = group_process(inter->group, rank);
    for (int rank = 0; rank < inter->remote_size; rank++)
        table->processes[remote_start + rank] = group_process(inter->remote_group, rank);
    struct group *group;
    TRY(group_from_list(table->processes, table->count, inter->session, &group));
    comm_set_groups(merged, group, group);
    group_release(group);
    return comm_set_contexts(merged, &entries->context, sizeof *entries);
}

int weft_intercomm_merge(struct comm *intercomm, bool high, struct comm **newintracomm)
{
    TRY(comm_require_inter(intercomm));
    struct comm *merged;
    TRY(comm_open(intercomm->errhandler, false, &merged));
    struct split_table table;
    int error = split_table_init(&table, intercomm->size + intercomm->remote_size);
    if (!error)
        error = merge(intercomm, high, &table, merged);
    split_table_destroy(&table);
    return comm_finish(merged, error, newintracomm);
}
