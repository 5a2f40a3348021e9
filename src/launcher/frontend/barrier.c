#include "launcher/frontend/barrier.h"

#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <string.h>

static int in_barrier, excluded;
static struct byte_queue pmi_values;
static struct byte_queue piece_sizes; /* of size_t: how `pmi_values` is cut into messages */

enum { PIECE_SIZE = MIB };

void frontend_barrier_add_pmi_values(const struct launcher_message *message)
{
    size_t *last =
        piece_sizes.size ? (size_t *)(byte_queue_front(&piece_sizes) + piece_sizes.size) - 1 : NULL;
    if (last && *last < PIECE_SIZE)
        *last += message->size;
    else
        byte_queue_append(&piece_sizes, &message->size, sizeof message->size);
    byte_queue_append(&pmi_values, message->body, message->size);
}

static void broadcast_pmi_values(void)
{
    for (; piece_sizes.size > 0; byte_queue_consume(&piece_sizes, sizeof(size_t))) {
        size_t size = *(size_t *)byte_queue_front(&piece_sizes);
        route_send(LAUNCHER_MSG_PMI_VALUES, PARTY_FRONTEND, PARTY_AGENTS,
                   byte_queue_front(&pmi_values), size);
        byte_queue_consume(&pmi_values, size);
    }
}

/* Who has entered the barrier, by rank. */
static bool *has_entered(void)
{
    static bool *table;
    if (!table)
        table = xcalloc(job.options.size, sizeof *table);
    return table;
}

static void open_barrier_if_full(void)
{
    if (in_barrier + excluded < job.options.size)
        return;
    in_barrier = 0;
    memset(has_entered(), 0, job.options.size * sizeof(bool));
    broadcast_pmi_values();
    route_send(LAUNCHER_MSG_BARRIER_PASSED, PARTY_FRONTEND, PARTY_AGENTS, NULL, 0);
}

void frontend_barrier_enter(int rank)
{
    has_entered()[rank] = true;
    in_barrier++;
    open_barrier_if_full();
}

void frontend_barrier_exclude(int rank)
{
    in_barrier -= has_entered()[rank];
    excluded++;
    open_barrier_if_full();
}

bool frontend_barrier_has_waiters(void)
{
    return in_barrier > 0;
}
