#include "coll/describe_wait.h"

#include "bootstrap/bootstrap.h"
#include "coll/comm_state.h"
#include "coll/shm/reduce.h"

static struct coll_segment *segment_of(const struct comm *comm)
{
    return coll_state(comm) ? coll_state(comm)->segment : NULL;
}

const struct long_wait *long_wait_in_segment(const struct comm *comm)
{
    LIST_FOR_EACH (link, &long_waits.all) {
        const struct long_wait *wait = CONTAINER_OF(link, struct long_wait, link);
        if (wait->condition == coll_segment_wait_is_over &&
            ((struct coll_segment_wait *)wait->argument)->segment == segment_of(comm))
            return wait;
    }
    return NULL;
}

/* A rank that waits for a free slot has not posted its call signature yet. */
struct coll_call_info segment_wait_call_info(const struct long_wait *long_wait)
{
    const struct coll_segment_wait *wait = long_wait->argument;
    struct call_signature signature = wait->segment->signatures.current;
    return wait->sequence == wait->segment->sequence
               ? call_info_make(this_job.rank, long_wait->call.name, signature.kind, signature.root,
                                signature.op)
               : call_info_make(this_job.rank, long_wait->call.name, COLL_KINDS, -1, 0);
}

/* The text names no rank, so that all ranks in the collective give the same reason. */
static void add_member(const struct comm *comm, int rank, struct coll_call_info info,
                       struct wait_reason *reason)
{
    char label[WAIT_REASON_LABEL_SIZE], call[CALL_INFO_TEXT_SIZE];
    wait_reason_add(reason, resource_of_process(group_process(comm->remote_group, rank)),
                    "the other ranks of %s to call %s", describe_comm(comm, label),
                    call_info_describe(&info, call));
}

static void add_missing_members(const struct comm *comm, const struct coll_segment_wait *wait,
                                struct coll_call_info info, struct wait_reason *reason)
{
    for (int rank = wait->next; rank < wait->end; rank++)
        if (rank != comm->rank && !coll_segment_has_posted(wait->segment, rank, wait->sequence))
            add_member(comm, rank, info, reason);
}

static void describe_transfer(const struct request *transfer, struct wait_reason *reason)
{
    struct collective_state *state = coll_state(transfer->comm);
    const struct call_log_entry *entry =
        state ? call_log_find_tag(&state->call_log, transfer->tag) : NULL;
    add_member(transfer->comm, transfer->rank,
               entry ? call_log_entry_info(entry)
                     : call_info_make(this_job.rank, NULL, COLL_KINDS, -1, 0),
               reason);
}

static void describe_queue(const struct comm *comm, struct wait_reason *reason)
{
    struct coll_segment *segment = segment_of(comm);
    if (!segment || coll_segment_is_drained(segment))
        return;
    const struct shm_queued_reduction *first =
        CONTAINER_OF(segment->queue.next, struct shm_queued_reduction, link);
    struct call_signature signature = first->reduction.signature;
    const char *call = signature.kind == COLL_BARRIER ? "MPI_Ibarrier" : "MPI_Iallreduce";
    add_missing_members(comm, &first->wait,
                        call_info_make(this_job.rank, call, signature.kind, 0, signature.op),
                        reason);
}

void describe_segment_wait(void *wait, struct wait_reason *reason)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));) {
        const struct long_wait *long_wait = long_wait_in_segment(comm);
        if (long_wait && long_wait->argument == wait)
            add_missing_members(comm, wait, segment_wait_call_info(long_wait), reason);
    }
}

void describe_segment_drain(void *segment, struct wait_reason *reason)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));)
        if (segment_of(comm) == segment)
            describe_queue(comm, reason);
}

void describe_collectives_start(void)
{
    collective_describers = (struct collective_describers){describe_transfer, describe_queue};
}
