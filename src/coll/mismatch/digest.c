#include "coll/mismatch/digest.h"

#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "coll/comm_state.h"
#include "coll/mismatch/digest_table.h"
#include "coll/mismatch/report.h"
#include "coll/mismatch/skipped.h"
#include "diagnostics/current_call.h"
#include "objects/session.h"
#include "p2p/am/active_message.h"
#include "p2p/wait_reason.h"

static uint8_t digest_kind;

/* Bounds digests_poll, as other sessions may keep messages arriving. */
enum { MOST_POLLS = 4096 };

static _Atomic bool is_disabled;
static bool are_final;      /* MPI is about to stop, and they have yet to be compared */
static bool is_in_finalize; /* and not in MPI_Session_finalize */
static bool is_fatal;       /* the error handler of the last session */

int digests_add_comm(const struct comm *comm)
{
    return shared_comms_add(comm->remote_group);
}

/* NULL for a process of another job. Without memory, nothing is compared. */
static struct peer_digest *digest_of(int process)
{
    if (UNLIKELY(process >= this_job.size))
        return NULL;
    struct peer_digest *digest = peer_digest_get(process);
    if (UNLIKELY(!digest))
        digests_disable();
    return digest;
}

void digest_add_sent(int process, uint64_t hash)
{
    struct peer_digest *digest = digest_of(process);
    if (LIKELY(digest))
        digest->sent += hash;
}

void digest_add_received(int process, uint64_t hash)
{
    struct peer_digest *digest = digest_of(process);
    if (LIKELY(digest))
        digest->received += hash;
}

void digests_disable(void)
{
    if (!is_disabled)
        is_disabled = true;
}

bool digests_are_disabled(void)
{
    return is_disabled;
}

static int handle_digest(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct digest_sums *sums = header;
    if (peer->process >= this_job.size)
        return am_malformed(peer, "a digest of collectives from another job");
    struct peer_digest *digest = digest_of(peer->process);
    if (digest && sums->comms > digest->theirs.comms)
        digest->theirs = *sums;
    return 0;
}

void digests_init(void)
{
    digest_kind = am_register((struct am_handler){.diagnostic = true,
                                                  .header_size = sizeof(struct digest_sums),
                                                  .may_be_lost = true,
                                                  .handle = handle_digest});
}

/* Whether MPI stops with this session, or with MPI_Finalize (NULL). The search starts at the
 * session that it found the last time, so that ending many sessions passes each only once. */
static bool is_last_use(const struct session *ending)
{
    static uint32_t index;
    uint32_t capacity = object_tables[OBJECT_SESSION].capacity;
    for (uint32_t left = capacity; left > 0; left--, index = (index + 1) % capacity) {
        const struct session *session = object_find(OBJECT_SESSION, index);
        if (session && session != ending)
            return false;
    }
    return !ending || !object_find(OBJECT_COMM, WEFT_COMM_WORLD);
}

/* A rank that has sent its last sums may exit, which looks like a failure. */
static bool has_lost_a_peer(void)
{
    for (const struct weft_peer *peer = processes.first_failed; peer; peer = peer->next_failed)
        if (peer->process >= this_job.size ||
            peer_digest_read(peer->process).theirs.comms < shared_comms_with(peer->process))
            return true;
    return false;
}

/* Ranks with a revoked communicator or a running collective stop counting at different points. */
static void close_sums(void)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));) {
        const struct collective_state *state = coll_state(comm);
        is_disabled |= comm->closed_channels || (state && state->running > 0);
        if (state)
            collective_state_add_to_digests(state);
    }
    is_disabled |= has_lost_a_peer();
    are_final = true;
}

void digests_poll(void)
{
    for (int polls = 0; polls < MOST_POLLS && progress_poll(true); polls++)
        continue;
}

/* A peer whose sums are here leaves the comparison to this rank, and may have exited, unless it
 * waits in the same barrier. Without a barrier, a peer that finishes later needs even sums of 0. */
static void send_sums(struct weft_peer *peer, bool barrier_follows)
{
    struct peer_digest known = peer_digest_read(peer->process);
    struct digest_sums own = {shared_comms_with(peer->process), known.sent, known.received,
                              barrier_follows};
    uint64_t comms_here = known.theirs.is_from_finalize && barrier_follows ? 0 : known.theirs.comms;
    if ((barrier_follows && !(own.sent | own.received)) ||
        own.comms <= MAX(known.comms_sent, comms_here))
        return;
    struct peer_digest *digest = digest_of(peer->process);
    if (!digest)
        return;
    digest->comms_sent = own.comms;
    (void)am_send(peer, digest_kind, &own, NULL, 0);
}

int coll_finalize(struct session *session)
{
    if (!is_last_use(session))
        return 0;
    is_in_finalize = !session;
    is_fatal = session && errhandler_is_fatal(session->errhandler);
    digests_poll();
    close_sums();
    for (int process = 0; process < this_job.size && !is_disabled; process++)
        if (processes.peers[process] && !processes.peers[process]->error)
            send_sums(processes.peers[process], !session);
    return 0;
}

/* In MPI_Finalize both ranks compare, so it is left to the receiver, which may know the call. */
static bool has_mismatch(int rank)
{
    struct peer_digest own = peer_digest_read(rank);
    if (own.theirs.is_from_finalize && is_in_finalize)
        return own.received != own.theirs.sent;
    return own.theirs.comms == shared_comms_with(rank) &&
           (own.sent != own.theirs.received || own.received != own.theirs.sent);
}

int digests_compare(void)
{
    bool must_compare = are_final && !is_disabled;
    are_final = false;
    for (int process = 0; must_compare && process < this_job.size; process++) {
        if (!processes.peers[process] || !has_mismatch(process))
            continue;
        digests_disable();
        TRY(skipped_collective_error(process));
        return fail(WEFT_ERR_NOT_SAME,
                    "rank %d and rank %d disagreed on an earlier collective's kind, root, op, "
                    "count or type, or only one of them called it, so its result may be wrong; "
                    "give all ranks matching "
                    "arguments (mpiexec --check names calls whose counts or types differ)",
                    process, this_job.rank);
    }
    return 0;
}

/* No barrier ends a session, but this rank's sums have been delivered by now. So of two ranks,
 * at least the later one has the other's sums. The session is gone, so no user-defined error
 * handler can run. */
void coll_stop(void)
{
    if (!are_final)
        return;
    digests_poll();
    int error = digests_compare();
    if (error && is_fatal)
        errhandler_raise(OBJECT_ERRHANDLER, &errhandler_predefined(WEFT_ERRORS_ARE_FATAL)->object,
                         current_call.name, error);
    else if (error)
        mismatch_print(error);
}
