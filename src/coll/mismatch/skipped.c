#include "coll/mismatch/skipped.h"

#include "bootstrap/bootstrap.h"
#include "coll/comm_state.h"
#include "coll/mismatch/digest.h"
#include "coll/shm/host.h"
#include "coll/tag.h"
#include "p2p/matching/message.h"
#include "p2p/wait_reason.h"

struct skipped_call {
    const struct comm *comm; /* NULL if it is gone */
    int process;             /* negative for any, until one is found */
    int tag;
    bool is_found;
};

/* The first message that was left in a freed communicator, or came for one. */
static struct skipped_call left_over;

static void consider(struct skipped_call *call, int process, int tag)
{
    const struct collective_state *state = call->comm ? coll_state(call->comm) : NULL;
    bool is_later = !state || tag_distance(tag, tag_make(0, 0, 0, state->count)) >= 0;
    if (!call->is_found && is_later && tag_kind(tag) < COLL_KINDS &&
        (call->process < 0 || call->process == process))
        *call = (struct skipped_call){call->comm, process, tag, true};
}

static void consider_unread(int rank, int tag, void *context)
{
    struct skipped_call *call = context;
    consider(call, group_process(call->comm->group, rank), tag);
}

static struct skipped_call find_in(const struct comm *comm, int process)
{
    struct skipped_call call = {comm, process, 0, false};
    const struct collective_state *state = coll_state(comm);
    LIST_FOR_EACH (link, &comm->context->queues[CHANNEL_COLLECTIVE].unexpected) {
        const struct message *message =
            message_of(CONTAINER_OF(link, struct unexpected_entry, link));
        consider(&call, message->peer->process, message->entry.tag);
    }
    if (state && state->shm)
        coll_shm_for_each_unread(state->shm, consider_unread, &call);
    return call;
}

static COLD int error_for(const struct skipped_call *call)
{
    struct coll_call_info info =
        call_info_make(call->process, NULL, (int)tag_kind(call->tag), -1, 0);
    const char *name = !call->comm ? "a communicator that has been freed"
                       : call->comm->name && *call->comm->name ? call->comm->name
                                                               : "a communicator";
    return fail(
        WEFT_ERR_NOT_SAME,
        "%s called %s on %.64s, but rank %d never did; all ranks of a communicator must call "
        "each of its collectives",
        process_label(call->process), info.call, name, this_job.rank);
}

static void note_left_over(int process, int tag)
{
    vci_upgrade();
    if (left_over.is_found)
        return;
    left_over.process = process;
    consider(&left_over, process, tag);
}

void skipped_collectives_report(const struct comm *comm)
{
    const struct collective_state *state = coll_state(comm);
    if (digests_are_disabled() || processes.failures > 0 || comm->closed_channels ||
        (state && state->running > 0))
        return;
    struct skipped_call call = find_in(comm, -1);
    if (!call.is_found)
        return;
    mismatch_print(error_for(&call));
    note_left_over(call.process, call.tag);
}

int skipped_collective_error(int process)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));) {
        struct skipped_call call = find_in(comm, process);
        if (call.is_found)
            return error_for(&call);
    }
    return left_over.is_found && left_over.process == process ? error_for(&left_over) : 0;
}

void skipped_collectives_init(void)
{
    collective_message_dropped = note_left_over;
}
