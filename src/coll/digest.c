#include "coll/digest.h"

#include "boot/boot.h"
#include "coll/board.h"
#include "coll/state.h"
#include "core/hooks.h"
#include "core/needs.h"
#include "p2p/wire.h"

#include <stdlib.h>

enum { FRAME_DIGEST = FRAME_KINDS - 1 };

struct digest {
    uint64_t sent, received;
    uint64_t claimed; /* what the peer says that it sent */
    bool has_claim;
};

static struct digest *digests; /* by process; only the pages of peers are touched */
static int counted_processes;  /* 0 once the sums are final */
static bool is_waived;

int digests_reserve(void)
{
    if (digests)
        return 0;
    digests = calloc((size_t)boot_job.size, sizeof *digests);
    if (!digests)
        return fail_no_memory("the digests of collectives");
    counted_processes = boot_job.size;
    return 0;
}

void digest_add_sent(int process, uint64_t hash)
{
    if (LIKELY(process < counted_processes))
        digests[process].sent += hash;
}

void digest_add_received(int process, uint64_t hash)
{
    if (LIKELY(process < counted_processes))
        digests[process].received += hash;
}

void digests_waive(void)
{
    is_waived = true;
}

static int handle_digest(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    if (peer->process >= boot_job.size)
        return wire_bad_frame(peer, "a digest of collectives from another job");
    if (digests_reserve() == 0) {
        memcpy(&digests[peer->process].claimed, header, sizeof(uint64_t));
        digests[peer->process].has_claim = true;
    }
    return 0;
}

void digests_start(void)
{
    frame_handlers[FRAME_DIGEST] = (struct frame_handler){
        .header_size = sizeof(uint64_t), .may_be_lost = true, .handle = handle_digest};
}

static bool has_session(void)
{
    for (uint32_t index = 0; index < object_tables[OBJECT_SESSION].capacity; index++)
        if (object_find(OBJECT_SESSION, index))
            return true;
    return false;
}

/* Ranks that were interrupted, or whose collectives go on, stop counting at different points. */
static void close_sums(void)
{
    uint32_t position = 0;
    for (const struct comm *comm; (comm = comms_next(&position));) {
        const struct collective_state *state = comm->collectives;
        is_waived |= comm->closed_channels || (state && state->running > 0);
        if (state && state->board)
            board_add_to_digests(state->board);
    }
    is_waived |= processes.failures > 0 || has_session();
    counted_processes = 0;
}

static int send_sums(struct session *session)
{
    if (session || digests_reserve() != 0)
        return 0;
    close_sums();
    for (int process = 0; process < boot_job.size && !is_waived; process++) {
        struct weft_peer *peer = processes.peers[process];
        if (peer && !peer->error && digests[process].sent != 0)
            (void)wire_send(peer, FRAME_DIGEST, &(uint64_t){digests[process].sent}, NULL, 0);
    }
    return 0;
}

int digests_compare(void)
{
    if (!digests || is_waived || processes.failures > 0)
        return 0;
    for (int process = 0; process < boot_job.size; process++)
        if (processes.peers[process] && digests[process].has_claim &&
            digests[process].claimed != digests[process].received)
            return fail(WEFT_ERR_NOT_SAME,
                        "rank %d and rank %d disagreed on an earlier collective's kind, root, op, "
                        "count or type, so its result may be wrong; give all ranks matching "
                        "arguments (mpiexec --check names calls whose counts or types differ)",
                        process, boot_job.rank);
    return 0;
}

__attribute__((constructor)) static void register_hooks(void)
{
    static struct hooks hooks = {.finalize = send_sums};
    hooks_register(&hooks);
}
