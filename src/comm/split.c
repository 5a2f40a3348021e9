#include "comm/split.h"

#include "comm/calls.h"
#include "comm/construct.h"
#include "comm/split_table.h"

#include <stdlib.h>

static int compare_entries(const void *one, const void *other)
{
    const struct split_entry *a = one, *b = other;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

/* Keeps only the entries of this colour, in their new order, and makes their group. */
static int select_color(struct split_table *table, const struct comm *parent, int64_t color,
                        struct group **group)
{
    int kept = 0;
    for (int rank = 0; rank < table->count; rank++)
        if (table->entries[rank].color == color) {
            table->entries[kept] = table->entries[rank];
            table->entries[kept++].rank = rank;
        }
    qsort(table->entries, kept, sizeof *table->entries, compare_entries);
    for (int i = 0; i < kept; i++)
        table->processes[i] = group_process(parent->remote_group, table->entries[i].rank);
    return group_from_list(table->processes, kept, parent->session, group);
}

/* Gives the child, if there is one, its remote group and that group's contexts. */
static int split_side(struct comm *parent, int64_t color, int key, struct comm *child)
{
    struct split_table table;
    TRY(split_table_init(&table, parent->remote_size));
    struct group *group = NULL;
    int error = split_allgather(parent, color, key, child, table.entries);
    if (!error && child)
        error = select_color(&table, parent, color, &group);
    if (group) {
        comm_set_groups(child, child->inter ? child->local->group : group, group);
        group_release(group);
        if (child->remote_size > 0)
            error = comm_set_contexts(child, &table.entries->context, sizeof *table.entries);
    }
    split_table_destroy(&table);
    return error;
}

static int split_sides(struct comm *parent, int64_t color, int key, struct comm *child)
{
    if (parent->inter)
        TRY(split_side(parent->local, color, key, child ? child->local : NULL));
    return split_side(parent, color, key, child);
}

int comm_split(struct comm *parent, int64_t color, int key, struct comm **part)
{
    *part = NULL;
    if (color < 0)
        return split_sides(parent, color, key, NULL);
    struct comm *child;
    TRY(comm_open(parent->errhandler, parent->inter, &child));
    int error = split_sides(parent, color, key, child);
    if (error || child->remote_size > 0)
        return comm_finish(child, error, part);
    comm_release(child); /* nobody on the other side has this colour */
    return 0;
}

int weft_comm_split(struct comm *comm, int color, int key, struct comm **newcomm)
{
    if (color < 0 && color != WEFT_UNDEFINED)
        return fail(WEFT_ERR_ARG, "color is %d, but must be MPI_UNDEFINED or not negative", color);
    return comm_split(comm, color, key, newcomm);
}
