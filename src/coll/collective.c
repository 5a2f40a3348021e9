/* Checks a collective's arguments, and dispatches it to the shared segment or to a schedule. */
#include "coll/collective.h"

#include "base/error.h"
#include "coll/algorithms/algorithms.h"
#include "coll/comm_state.h"
#include "coll/mismatch/digest.h"
#include "coll/mismatch/mismatch.h"
#include "coll/schedule.h"
#include "coll/shm/select.h"
#include "coll/tag.h"
#include "diagnostics/current_call.h"

/* The groups of an intercommunicator give different roots, and not all give an op. */
static int next_tag(struct comm *comm, const struct collective *call, bool persistent, bool inter)
{
    uint32_t number = coll_state(comm)->count++;
    if (persistent)
        return tag_make_persistent(coll_state(comm)->persistent_count++);
    uint32_t op = inter ? 0 : collective_op_index(call);
    int tag = tag_make(call->kind, inter ? 0 : call->root, op, number);
    coll_state(comm)->call_log.entries[number % CALL_LOG_LENGTH] =
        (struct call_log_entry){current_call.name,
                                call_site(&current_call),
                                number,
                                tag,
                                inter ? -1 : call->root,
                                call->kind,
                                op,
                                false};
    return tag;
}

int collective_own_block_error(int64_t sent, int64_t room)
{
    return fail(
        WEFT_ERR_TRUNCATE,
        "this rank sends itself %lld bytes but has room for %lld; make the send and the receive "
        "arguments describe the same data",
        (long long)sent, (long long)room);
}

static bool has_root(enum collective_kind kind)
{
    return kind == COLL_GATHER || kind == COLL_GATHERV || kind == COLL_SCATTER ||
           kind == COLL_SCATTERV || kind == COLL_REDUCE;
}

/* Whether the block that a rank sends itself starts at the address where it receives it. */
static bool is_aliased(const struct collective *call, int rank)
{
    const struct span_blocks *send = &call->send, *receive = &call->receive;
    if (call->kind == COLL_BARRIER || call->kind == COLL_BCAST || call->kind == COLL_NEIGHBOR ||
        span_is_in_place(send->first) || span_is_in_place(receive->first))
        return false;
    if (has_root(call->kind) && rank != call->root)
        return false;
    if (!call->op)
        return spans_alias(block_at(send, rank), block_at(receive, rank));
    int64_t count = receive->counts ? receive->counts[rank] : receive->first.count;
    return spans_alias(span_slice(send->first, 0, count), span_slice(receive->first, 0, count));
}

/* All but alltoalls can treat aliased buffers as MPI_IN_PLACE. */
static bool allows_aliasing(const struct collective *call)
{
    return parameters.coll_allow_aliasing && call->kind != COLL_ALLTOALL &&
           call->kind != COLL_ALLTOALLV;
}

static inline int check_arguments(const struct collective *call, const struct comm *comm)
{
    if (call->kind == COLL_NEIGHBOR && !comm->topology)
        return fail(WEFT_ERR_TOPOLOGY,
                    "the communicator has no topology; make one with MPI_Cart_create, "
                    "MPI_Graph_create or MPI_Dist_graph_create");
    if ((call->kind == COLL_SCAN || call->kind == COLL_EXSCAN) && comm->inter)
        return fail(WEFT_ERR_COMM, "scans are not defined on an intercommunicator; merge it first "
                                   "with MPI_Intercomm_merge");
    if (!comm->inter && is_aliased(call, comm->rank) && !allows_aliasing(call))
        return fail(WEFT_ERR_BUFFER,
                    "sendbuf and recvbuf overlap, which MPI forbids; pass MPI_IN_PLACE for one of "
                    "them, or set WEFT_COLL_ALLOW_ALIASING=on (which does not cover alltoalls)");
    return call->op ? op_check(call->op, call->receive.first.type) : 0;
}

/* The other ranks may go ahead with a call that is refused here. */
static inline int check_or_disable_digests(const struct collective *call, const struct comm *comm)
{
    int error = check_arguments(call, comm);
    if (UNLIKELY(error))
        digests_disable();
    return error;
}

bool collective_is_refused(const struct collective *call, const struct comm *comm)
{
    return check_arguments(call, comm) != 0;
}

/* A hash of the arguments that must match but that message sizes do not show. Between the groups
 * of an intercommunicator, the roots differ, and a root need not give the op. A reduce-scatter's
 * counts may differ too. A user-defined op takes any types of one signature, such as MPI_2INT
 * and two MPI_INTs. */
static uint64_t hash_of(const struct collective *call, int tag, bool between_groups)
{
    struct span operand = call->receive.first;
    uint64_t root = between_groups ? 0 : (uint32_t)call->root;
    uint64_t op = between_groups && call->kind == COLL_REDUCE ? 0 : collective_op_index(call);
    uint64_t hash = digest_mix((uint64_t)(uint32_t)tag << 32 ^ root << 10 ^ op << 5 ^ call->kind);
    if (call->kind < COLL_REDUCE || call->kind > COLL_EXSCAN || !operand.type)
        return hash;
    uint64_t size = call->kind == COLL_REDUCE_SCATTER ? 1 : (uint64_t)span_bytes(operand);
    uint64_t format = collective_op_index(call) ? operand_format(operand.type) : 0;
    return size == 0 ? hash : digest_mix(hash ^ size << 7 ^ format);
}

static int make_schedule(const struct collective *call, struct comm *comm, bool persistent,
                         struct schedule **made)
{
    struct collective_state *state;
    if (comm->inter)
        TRY(collective_state_get(comm->local, &state));
    TRY(collective_state_get(comm, &state));
    struct schedule *schedule = *made = schedule_create(comm, call->op);
    if (!schedule)
        return fail_no_memory("a collective");

    struct team team = team_of_all(comm->rank, comm->size);
    team.host_map = state->host_map;
    team.local = comm->inter;
    schedule->tag = next_tag(comm, call, persistent, comm->inter);
    schedule->hash = hash_of(call, schedule->tag, comm->inter);
    if (comm->inter) {
        struct team remote = team_of_all(0, comm->remote_size);
        schedule->local_tag = next_tag(comm->local, call, persistent, true);
        schedule->local_hash = hash_of(call, schedule->local_tag, false);
        plan_intercomm(&schedule->plan, &team, &remote, call);
    } else if (call->kind == COLL_NEIGHBOR) {
        plan_neighbors(&schedule->plan, comm->topology, call);
    } else {
        plan_intracomm(&schedule->plan, &team, call);
    }
    return 0;
}

static int run_in_segment(struct coll_segment *segment, const struct collective *call)
{
    coll_segment_drain(segment);
    if (call->kind == COLL_BCAST)
        return coll_shm_bcast(segment, call);
    if (call->kind == COLL_ALLGATHER || call->kind == COLL_ALLTOALL)
        return coll_shm_alltoall_allgather(segment, call);
    struct shm_reduction reduction = shm_reduction_of(call);
    return shm_reduction_is_short(reduction.size, segment->size)
               ? shm_reduction_run_short(segment, &reduction)
               : shm_reduction_run_long(segment, &reduction);
}

int collective_run(const struct collective *call, struct comm *comm)
{
    TRY(check_or_disable_digests(call, comm));
    int64_t capacity = comm->inter ? NOT_SHARED : coll_shm_capacity_needed(call, comm->size);
    if (UNLIKELY(!coll_shm_segment(comm, capacity)) && capacity != NOT_SHARED) {
        int64_t bytes = call->kind == COLL_BARRIER ? 0 : span_bytes(call->receive.first);
        TRY(collective_state_want_segment(comm, capacity, bytes));
    }
    struct coll_segment *segment = coll_shm_segment(comm, capacity);
    if (segment)
        return coll_segment_end_call(segment, run_in_segment(segment, call));
    struct schedule *schedule;
    TRY(make_schedule(call, comm, false, &schedule));
    return mismatch_end_call(comm, schedule_run(schedule));
}

int collective_start(const struct collective *call, struct comm *comm, struct request **request)
{
    TRY(check_or_disable_digests(call, comm));
    struct schedule *schedule;
    TRY(make_schedule(call, comm, false, &schedule));
    return schedule_request(schedule, false, request);
}

static int check_persistent_numbers(const struct comm *comm)
{
    const struct collective_state *state = coll_state(comm);
    if (!state || state->persistent_kept == 0 || state->persistent_count % TAG_PERSISTENT_NUMBERS)
        return 0;
    return fail(WEFT_ERR_OTHER,
                "%d persistent collectives have been made on this communicator, and not all are "
                "freed; free them, or go on with a duplicate of the communicator",
                TAG_PERSISTENT_NUMBERS);
}

/* Members may start persistent collectives in different orders, so these never use a segment. */
int collective_init_persistent(const struct collective *call, struct comm *comm,
                               struct request **request)
{
    TRY(check_or_disable_digests(call, comm));
    TRY(check_persistent_numbers(comm));
    struct schedule *schedule;
    TRY(make_schedule(call, comm, true, &schedule));
    return schedule_request(schedule, true, request);
}
