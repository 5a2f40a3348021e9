/* The life of the records that revocation and agreement keep. */
#include "comm/recovery/recovery.h"

#include "comm/recovery/letter.h"
#include "core/hooks.h"
#include "p2p/failure.h"
#include "p2p/interrupt.h"

#include <stdlib.h>

static struct list records = LIST_EMPTY(records); /* of the communicators that are ready */

/* Frames may come for MPI_COMM_WORLD while this process has only sessions. */
static struct recovery of_world = {.agreements = LIST_EMPTY(of_world.agreements),
                                   .letters = LIST_EMPTY(of_world.letters)};

static void bind_to(struct comm *comm)
{
    struct recovery *recovery = comm->recovery;
    recovery->comm = comm;
    list_append(&records, &recovery->link);
    revocation_review(recovery);
}

int recovery_get(struct comm *comm, struct recovery **recovery)
{
    if (!comm->recovery) {
        comm->recovery = calloc(1, sizeof *comm->recovery);
        if (!comm->recovery)
            return fail_no_memory("a communicator's recovery");
        list_init(&comm->recovery->agreements);
        list_init(&comm->recovery->letters);
        if (comm_is_ready(comm))
            bind_to(comm);
    }
    *recovery = comm->recovery;
    return 0;
}

int recovery_find(struct context_id context, struct recovery **recovery)
{
    const struct context *found = context_find(context);
    *recovery = context.slot == CONTEXT_WORLD ? &of_world : NULL;
    return !*recovery && found && found->comm ? recovery_get(found->comm, recovery) : 0;
}

int recovery_adopt(struct comm *comm)
{
    if (comm->context->id.slot == CONTEXT_WORLD)
        comm->recovery = &of_world;
    if (comm->recovery)
        bind_to(comm);
    comm_notice_deaths(comm);
    if (boot_job.fault_tolerant && processes.foreigners > 0)
        for (int member = 0; member < roster_size(comm); member++)
            TRY(process_watch(roster_process(comm, member)));
    return 0;
}

void recovery_forget(struct comm *comm)
{
    struct recovery *recovery = comm->recovery;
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

static int start(void)
{
    interrupt_hooks.processes_went = review;
    revocation_start();
    agreements_start();
    return 0;
}

__attribute__((constructor)) static void register_hooks(void)
{
    static struct hooks hooks = {.start = start};
    hooks_register(&hooks);
}
