#include "p2p/rendezvous/transfer_table.h"

#include "diagnostics/instrumentation.h"
#include "diagnostics/wait_time.h"
#include "p2p/comm_failure.h"
#include "p2p/device/pipeline.h"
#include "p2p/matching/message.h"
#include "p2p/p2p.h"

#include <assert.h>
#include <stdlib.h>

enum { TRANSFERS_PER_BLOCK = 64 };
static const uint64_t ONE_GENERATION = 1ull << 32;

/* A single copy is used if it takes at most this percentage of the time that frames take. It leaves
 * half of the data in the sender's cache, which the receiver pays for later, and the more so the
 * longer the message. Only in huge pages is it so quick that the whole exchange gains when the copy
 * does. */
static const int SINGLE_COPY_PERCENT[COPY_CLASSES] = {
    [FITS_CACHE] = 70, [LONG_IN_SMALL_PAGES] = 45, [LONG_IN_HUGE_PAGES] = 90};

static int assign_id(struct pool *pool, void *item)
{
    struct messaging *state = CONTAINER_OF(pool, struct messaging, transfers);
    if (state->transfer_count == state->transfer_capacity) {
        uint32_t doubled = MAX(2 * state->transfer_capacity, TRANSFERS_PER_BLOCK);
        struct transfer **larger =
            reallocarray(state->transfer_table, doubled, sizeof(struct transfer *));
        if (!larger)
            return -1;
        state->transfer_table = larger;
        state->transfer_capacity = doubled;
    }
    state->transfer_table[state->transfer_count++] = item;
    ((struct transfer *)item)->id = state->transfer_count; /* no id is 0 */
    return 0;
}

void transfer_pool_init(struct messaging *state)
{
    state->transfers = (struct pool){.item_size = sizeof(struct transfer),
                                     .link_offset = offsetof(struct transfer, next_free),
                                     .initial = TRANSFERS_PER_BLOCK,
                                     .increment = TRANSFERS_PER_BLOCK,
                                     .prepare = assign_id};
}

/* Only the profiler reads the count, and it keeps all threads on one lock. */
static void count_moving(int change)
{
    if (UNLIKELY(instrumentation & INSTRUMENT_PROFILE))
        messages_in_transfer += (size_t)change;
}

int transfer_create(const struct transfer *initial, struct transfer **result)
{
    struct messaging *state = initial->peer->messaging;
    struct transfer *transfer = pool_take(&state->transfers);
    if (!transfer)
        return fail_no_memory("a message in transit");
    uint64_t id = transfer->id + ONE_GENERATION;
    *transfer = *initial;
    transfer->id = id;
    if (transfer->request)
        transfer->request->transfer = transfer;
    if (!transfer->outbound)
        transfer_set_moving(transfer);
    state->burst_transfers = ++state->live_transfers;
    *result = transfer;
    return 0;
}

struct transfer *transfer_find(const struct weft_peer *peer, uint64_t id, bool outbound)
{
    uint32_t index = (uint32_t)id - 1;
    const struct messaging *state = peer->messaging;
    struct transfer *transfer = index < state->transfer_count ? state->transfer_table[index] : NULL;
    return transfer && transfer->id == id && transfer->peer == peer && !transfer->refused &&
                   transfer->outbound == outbound
               ? transfer
               : NULL;
}

void transfer_abandon(struct transfer *transfer)
{
    struct messaging *state = transfer->peer->messaging;
    if (transfer->request)
        transfer->request->transfer = NULL;
    transfer->peer = NULL;
    count_moving(-transfer->moving);
    state->live_transfers -= !transfer->refused;
    pool_give(&state->transfers, transfer);
}

void transfer_finish(struct transfer *transfer)
{
    if (UNLIKELY(transfer->holds > 0)) {
        transfer->is_ending = true;
        return;
    }
    struct request *request = transfer->request;
    struct message *message = transfer->message;
    struct device_piece *piece = transfer->piece;
    int error = transfer->error;
    autotuner_end(&transfer->peer->single_copy[transfer->copy_class], transfer->trial,
                  (size_t)transfer->capacity, SINGLE_COPY_PERCENT[transfer->copy_class]);
    transfer_abandon(transfer);
    if (request)
        request_complete(request, error);
    else if (message)
        message_filled(message, error);
    else if (piece)
        device_piece_moved(piece, error);
}

void transfer_release(struct transfer *transfer)
{
    if (--transfer->holds == 0 && transfer->is_ending)
        transfer_finish(transfer);
}

void transfer_set_moving(struct transfer *transfer)
{
    count_moving(!transfer->moving);
    transfer->moving = true;
}

void transfer_set_refused(struct transfer *transfer)
{
    assert(transfer->outbound && !transfer->refused);
    transfer->refused = true;
    transfer->peer->messaging->live_transfers--;
}

void transfer_account(struct transfer *transfer, int64_t size)
{
    transfer->remaining -= size;
    if (transfer->remaining == 0)
        transfer_finish(transfer);
}

/* A position is an index in a table, and a VCI. */
const struct transfer *transfers_next(uint32_t *position)
{
    assert(progress_held() == &progress);
    vci_set merged = messaging_in_use & ~vcis_separate();
    for (uint32_t vci = *position % VCI_LIMIT, index = *position / VCI_LIMIT; vci < VCI_LIMIT;
         vci++, index = 0) {
        const struct messaging *state = &messaging[vci];
        for (; merged & vci_bit(vci) && index < state->transfer_count; index++) {
            if (state->transfer_table[index]->peer) {
                *position = (index + 1) * VCI_LIMIT + vci;
                return state->transfer_table[index];
            }
        }
    }
    return NULL;
}

void transfers_fail(const struct weft_peer *peer)
{
    for (uint32_t index = 0; index < peer->messaging->transfer_count; index++) {
        struct transfer *transfer = peer->messaging->transfer_table[index];
        if (transfer->peer == peer) {
            transfer->error = peer->error;
            transfer_finish(transfer);
        }
    }
}

void transfers_fail_on_closed_channels(const struct comm *comm)
{
    for (uint32_t index = 0; index < messaging_of(comm)->transfer_count; index++) {
        struct transfer *transfer = messaging_of(comm)->transfer_table[index];
        struct request *request = transfer->peer && transfer->outbound ? transfer->request : NULL;
        if (!request || request->comm != comm || !channel_error(comm, request->channel))
            continue;
        transfer->error = comm->closed_error;
        int error = p2p_cancel_send(request);
        if (error)
            peer_fail(transfer->peer, error);
    }
}

bool transfers_are_idle(void)
{
    FOR_EACH_VCI(vci, messaging_in_use)
    if (messaging[vci].live_transfers > 0)
        return false;
    return true;
}

void transfers_stop(void)
{
    FOR_EACH_VCI(vci, messaging_in_use)
    {
        struct messaging *state = &messaging[vci];
        pool_destroy(&state->transfers);
        free(state->transfer_table);
        state->transfer_table = NULL;
        state->transfer_count = state->transfer_capacity = 0;
        state->live_transfers = 0;
    }
}
