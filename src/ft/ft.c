/* The life of the records that revocation and agreement keep. */
#include "ft/ft.h"

#include "ft/letter.h"
#include "p2p/comm_failure.h"
#include "p2p/peer_failure.h"

#include <stdlib.h>

struct comm_extension ft_extension;
static struct list records = LIST_EMPTY(records); /* of the communicators that are ready */

/* Frames may come for MPI_COMM_WORLD while this process has only sessions. */
static struct recovery of_world = {.agreements = LIST_EMPTY(of_world.agreements),
                                   .letters = LIST_EMPTY(of_world.letters)};

static void bind_to(struct comm *comm)
{
    struct recovery *recovery = recovery_of(comm);
    recovery->comm = comm;
    list_append(&records, &recovery->link);
    revocation_review(recovery);
}

int recovery_get(struct comm *comm, struct recovery **recovery)
{
    *recovery = recovery_of(comm);
    if (*recovery)
        return 0;
    *recovery = calloc(1, sizeof **recovery);
    if (!*recovery)
        return fail_no_memory("a communicator's recovery");
    list_init(&(*recovery)->agreements);
    list_init(&(*recovery)->letters);
    comm->extensions[ft_extension.slot].state = *recovery;
    if (comm_is_ready(comm))
        bind_to(comm);
    return 0;
}

int recovery_find(struct context_id context, struct recovery **recovery)
{
    const struct context *found = context_find(context);
    *recovery = context.slot == CONTEXT_WORLD ? &of_world : NULL;
    return !*recovery && found && found->comm ? recovery_get(found->comm, recovery) : 0;
}

static int adopt(struct comm *comm)
{
    if (comm->context->id.slot == CONTEXT_WORLD)
        comm->extensions[ft_extension.slot].state = &of_world;
    if (recovery_of(comm))
        bind_to(comm);
    comm_notice_deaths(comm);
    if (this_job.fault_tolerant && processes.remote_count > 0)
        for (int member = 0; member < roster_size(comm); member++)
            TRY(process_watch(roster_process(comm, member)));
    return 0;
}

static void forget(struct comm *comm)
{
    struct recovery *recovery = recovery_of(comm);
    if (!recovery)
        return;
    if (recovery->comm) {
        list_remove(&recovery->link);
        if (recovery != &of_world) /* which all have finished with */
            revocation_hand_over(recovery);
    }
    while (!list_is_empty(&recovery->letters))
        free(CONTAINER_OF(list_pop(&recovery->letters), struct letter, link));
    free(recovery->informed);
    recovery->informed = NULL;
    recovery->comm = NULL;
    if (recovery != &of_world)
        free(recovery);
}

static void review(void)
{
    LIST_FOR_EACH (link, &records) {
        revocation_review(CONTAINER_OF(link, struct recovery, link));
        agreements_review(CONTAINER_OF(link, struct recovery, link));
    }
}

void ft_init(void)
{
    ft_extension = (struct comm_extension){.is_ready = adopt, .destroy = forget};
    comm_extension_register(&ft_extension);
    comm_failure_hooks.processes_left = review;
    revocation_start();
    agreements_start();
}
