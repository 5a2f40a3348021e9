#include "coll/describe.h"

#include "bootstrap/bootstrap.h"
#include "coll/shm/reduce.h"
#include "coll/state.h"

static struct board *board_of(const struct comm *comm)
{
    return coll_state(comm) ? coll_state(comm)->board : NULL;
}

const struct long_wait *long_wait_on_board(const struct comm *comm)
{
    LIST_FOR_EACH (link, &long_waits.all) {
        const struct long_wait *wait = CONTAINER_OF(link, struct long_wait, link);
        if (wait->condition == board_wait_is_over &&
            ((struct board_wait *)wait->argument)->board == board_of(comm))
            return wait;
    }
    return NULL;
}

/* One that waits for room has yet to post what it is in. */
struct side board_wait_side(const struct long_wait *long_wait)
{
    const struct board_wait *wait = long_wait->argument;
    struct claim claim = wait->board->claims.now;
    return wait->round == wait->board->round
               ? side_make(this_job.rank, long_wait->call.name, claim.kind, claim.root, claim.op)
               : side_make(this_job.rank, long_wait->call.name, COLL_KINDS, -1, 0);
}

/* The words name no rank, so that all ranks that are in the collective say the same. */
static void add_member(const struct comm *comm, int rank, struct side side,
                       struct wait_reason *reason)
{
    char label[WAIT_REASON_LABEL_SIZE], call[SIDE_TEXT_SIZE];
    wait_reason_add(reason, resource_of_process(group_process(comm->remote_group, rank)),
                    "the other ranks of %s to call %s", describe_comm(comm, label),
                    side_describe(&side, call));
}

static void add_absent(const struct comm *comm, const struct board_wait *wait, struct side side,
                       struct wait_reason *reason)
{
    for (int rank = wait->next; rank < wait->end; rank++)
        if (rank != comm->rank && !board_has_posted(wait->board, rank, wait->round))
            add_member(comm, rank, side, reason);
}

static void describe_part(const struct request *part, struct wait_reason *reason)
{
    struct collective_state *state = coll_state(part->comm);
    const struct deed *deed = state ? history_find_tag(&state->history, part->tag) : NULL;
    add_member(part->comm, part->rank,
               deed ? deed_side(deed) : side_make(this_job.rank, NULL, COLL_KINDS, -1, 0), reason);
}

static void describe_queue(const struct comm *comm, struct wait_reason *reason)
{
    struct board *board = board_of(comm);
    if (!board || board_is_drained(board))
        return;
    const struct queued_reduction *first =
        CONTAINER_OF(board->queue.next, struct queued_reduction, link);
    struct claim claim = first->reduction.claim;
    const char *call = claim.kind == COLL_BARRIER ? "MPI_Ibarrier" : "MPI_Iallreduce";
    add_absent(comm, &first->wait, side_make(this_job.rank, call, claim.kind, 0, claim.op), reason);
}

void describe_board_wait(void *wait, struct wait_reason *reason)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));) {
        const struct long_wait *long_wait = long_wait_on_board(comm);
        if (long_wait && long_wait->argument == wait)
            add_absent(comm, wait, board_wait_side(long_wait), reason);
    }
}

void describe_board_draining(void *board, struct wait_reason *reason)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));)
        if (board_of(comm) == board)
            describe_queue(comm, reason);
}

void describe_collectives_start(void)
{
    collective_describers = (struct collective_describers){describe_part, describe_queue};
}
