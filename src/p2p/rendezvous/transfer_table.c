#include "p2p/rendezvous/transfer_table.h"

#include "diagnostics/wait_time.h"
#include "p2p/comm_failure.h"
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

static struct transfer **table;
static uint32_t table_size, table_capacity;
static size_t live; /* leaving out those that were refused */

static int assign_id(void *item)
{
    if (table_size == table_capacity) {
        uint32_t doubled = MAX(2 * table_capacity, TRANSFERS_PER_BLOCK);
        struct transfer **larger = reallocarray(table, doubled, sizeof(struct transfer *));
        if (!larger)
            return -1;
        table = larger;
        table_capacity = doubled;
    }
    table[table_size] = item;
    table[table_size]->id = table_size + 1; /* no id is 0 */
    table_size++;
    return 0;
}

static struct pool pool = {
    .item_size = sizeof(struct transfer),
    .link_offset = offsetof(struct transfer, next_free),
    .initial = TRANSFERS_PER_BLOCK,
    .increment = TRANSFERS_PER_BLOCK,
    .prepare = assign_id,
};

int transfer_create(const struct transfer *initial, struct transfer **result)
{
    struct transfer *transfer = pool_take(&pool);
    if (!transfer)
        return fail_no_memory("a message in transit");
    uint64_t id = transfer->id + ONE_GENERATION;
    *transfer = *initial;
    transfer->id = id;
    if (transfer->request)
        transfer->request->transfer = transfer;
    if (!transfer->outbound)
        transfer_set_moving(transfer);
    live++;
    *result = transfer;
    return 0;
}

struct transfer *transfer_find(const struct weft_peer *peer, uint64_t id, bool outbound)
{
    uint32_t index = (uint32_t)id - 1;
    struct transfer *transfer = index < table_size ? table[index] : NULL;
    return transfer && transfer->id == id && transfer->peer == peer && !transfer->refused &&
                   transfer->outbound == outbound
               ? transfer
               : NULL;
}

void transfer_abandon(struct transfer *transfer)
{
    assert(transfer->peer);
    if (transfer->request)
        transfer->request->transfer = NULL;
    transfer->peer = NULL;
    messages_in_transfer -= transfer->moving;
    live -= !transfer->refused;
    pool_give(&pool, transfer);
}

void transfer_finish(struct transfer *transfer)
{
    struct request *request = transfer->request;
    struct message *message = transfer->message;
    int error = transfer->error;
    autotuner_end(&transfer->peer->single_copy[transfer->copy_class], transfer->trial,
                  (size_t)transfer->capacity, SINGLE_COPY_PERCENT[transfer->copy_class]);
    transfer_abandon(transfer);
    if (request)
        request_complete(request, error);
    else if (message)
        message_filled(message, error);
}

void transfer_set_moving(struct transfer *transfer)
{
    messages_in_transfer += !transfer->moving;
    transfer->moving = true;
}

void transfer_set_refused(struct transfer *transfer)
{
    assert(transfer->outbound && !transfer->refused);
    transfer->refused = true;
    live--;
}

void transfer_account(struct transfer *transfer, int64_t size)
{
    transfer->remaining -= size;
    if (transfer->remaining == 0)
        transfer_finish(transfer);
}

const struct transfer *transfers_next(uint32_t *position)
{
    while (*position < table_size)
        if (table[(*position)++]->peer)
            return table[*position - 1];
    return NULL;
}

void transfers_fail(const struct weft_peer *peer)
{
    for (uint32_t index = 0; index < table_size; index++) {
        if (table[index]->peer == peer) {
            table[index]->error = peer->error;
            transfer_finish(table[index]);
        }
    }
}

void transfers_fail_on_closed_channels(const struct comm *comm)
{
    for (uint32_t index = 0; index < table_size; index++) {
        struct transfer *transfer = table[index];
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
    return live == 0;
}

void transfers_stop(void)
{
    pool_destroy(&pool);
    free(table);
    table = NULL;
    table_size = table_capacity = 0;
    live = 0;
}
