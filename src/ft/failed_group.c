/* Which members of a communicator this process knows to have failed, and which of those the program
 * has acknowledged. They keep the order in which they became known. */
#include "ft/calls.h"
#include "p2p/comm_failure.h"

#include <limits.h>
#include <stdlib.h>

static bool never(void *unused)
{
    (void)unused;
    return false;
}

/* Programs wait for a failure by asking in a loop. */
static void poll_once(void)
{
    progress_test(never, NULL, NULL);
}

/* The members among the failed processes that come before `end`. `list` may be NULL. */
static int list_failed(const struct comm *comm, const struct weft_peer *end, int *list)
{
    int count = 0;
    for (const struct weft_peer *peer = processes.first_failed; peer != end;
         peer = peer->next_failed) {
        if (!comm_has_member(comm, peer->process))
            continue;
        if (list)
            list[count] = peer->process;
        count++;
    }
    return count;
}

static int group_of_failed(const struct comm *comm, const struct weft_peer *end,
                           struct group **group)
{
    int *list = calloc((size_t)processes.failures + 1, sizeof *list);
    if (!list)
        return fail_no_memory("a group");
    int error = group_from_list(list, list_failed(comm, end, list), comm->session, group);
    free(list);
    return error;
}

int weft_comm_get_failed(struct comm *comm, struct group **failedgrp)
{
    poll_once();
    return group_of_failed(comm, NULL, failedgrp);
}

int weft_comm_failure_get_acked(struct comm *comm, struct group **failedgrp)
{
    return group_of_failed(comm, first_unacknowledged(comm), failedgrp);
}

int weft_comm_ack_failed(struct comm *comm, int num_to_ack, int *num_acked)
{
    poll_once();
    const struct weft_peer *peer = first_unacknowledged(comm);
    for (*num_acked = list_failed(comm, peer, NULL); peer && *num_acked < num_to_ack;
         peer = peer->next_failed) {
        *num_acked += comm_has_member(comm, peer->process);
        comm->acknowledged = peer;
    }
    return 0;
}

int weft_comm_failure_ack(struct comm *comm)
{
    return weft_comm_ack_failed(comm, INT_MAX, &(int){0});
}
