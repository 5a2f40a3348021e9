/* Starts the layer, and creates and frees each communicator's state. */
#include "ft/ft.h"

#include "ft/agreement_message.h"
#include "ft/comm_state.h"
#include "p2p/comm_failure.h"
#include "p2p/peer/peer_failure.h"

#include <assert.h>
#include <stdlib.h>

struct comm_extension ft_extension;
static struct list states = LIST_EMPTY(states); /* of the communicators that are ready */

/* Messages may come for MPI_COMM_WORLD while this process has only sessions. */
static struct ft_comm_state of_world = {.agreements = LIST_EMPTY(of_world.agreements),
                                        .messages = LIST_EMPTY(of_world.messages)};

static void bind_to(struct comm *comm)
{
    struct ft_comm_state *state = ft_state_of(comm);
    assert(!state->comm);
    state->comm = comm;
    list_append(&states, &state->link);
    revocation_progress(state);
}

int ft_state_get(struct comm *comm, struct ft_comm_state **state)
{
    *state = ft_state_of(comm);
    if (*state)
        return 0;
    *state = calloc(1, sizeof **state);
    if (!*state)
        return fail_no_memory("a communicator's fault tolerance state");
    list_init(&(*state)->agreements);
    list_init(&(*state)->messages);
    comm->extensions[ft_extension.slot].state = *state;
    if (comm_is_ready(comm))
        bind_to(comm);
    return 0;
}

int ft_state_find(struct context_id context, struct ft_comm_state **state)
{
    const struct context *found = context_find(context);
    *state = context.slot == CONTEXT_WORLD ? &of_world : NULL;
    return !*state && found && found->comm ? ft_state_get(found->comm, state) : 0;
}

static int on_comm_ready(struct comm *comm)
{
    if (comm->context->id.slot == CONTEXT_WORLD)
        comm->extensions[ft_extension.slot].state = &of_world;
    if (ft_state_of(comm))
        bind_to(comm);
    comm_apply_failures(comm);
    if (this_job.fault_tolerant && processes.remote_count > 0)
        for (int member = 0; member < ft_member_count(comm); member++)
            TRY(process_monitor(ft_member_process(comm, member)));
    return 0;
}

static void on_comm_destroy(struct comm *comm)
{
    struct ft_comm_state *state = ft_state_of(comm);
    if (!state)
        return;
    if (state->comm) {
        list_remove(&state->link);
        if (state != &of_world) /* which all have finished with */
            revocation_flush(state);
    }
    while (!list_is_empty(&state->messages))
        free(CONTAINER_OF(list_pop(&state->messages), struct agreement_message, link));
    free(state->notified);
    state->notified = NULL;
    state->comm = NULL;
    if (state != &of_world)
        free(state);
}

static void progress_all(void)
{
    LIST_FOR_EACH (link, &states) {
        revocation_progress(CONTAINER_OF(link, struct ft_comm_state, link));
        agreements_progress(CONTAINER_OF(link, struct ft_comm_state, link));
    }
}

void ft_init(void)
{
    ft_extension = (struct comm_extension){.is_ready = on_comm_ready, .destroy = on_comm_destroy};
    comm_extension_register(&ft_extension);
    comm_failure_hooks.processes_left = progress_all;
    revocation_init();
    agreements_init();
}
