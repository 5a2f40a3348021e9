#include "launcher/frontend/barrier.h"

#include "launcher/tree/route.h"
#include "launcher/tree/tree.h"

/* Each child's channel holds its own copy of a broadcast, and under srun or with fault tolerance
 * every host is a child. Beyond this many bytes in all, ranks fetch the addresses that they need.
 */
enum { ADDRESS_COPIES_LIMIT = 512 * MIB };

static bool has_waiters;
static struct byte_queue addresses;
static struct byte_queue pmi_values;
static struct byte_queue piece_sizes; /* of size_t: how `pmi_values` is cut into messages */

void frontend_barrier_add_pmi_values(const struct launcher_message *message)
{
    size_t *last =
        piece_sizes.size ? (size_t *)(byte_queue_front(&piece_sizes) + piece_sizes.size) - 1 : NULL;
    if (last && *last < CHANNEL_PIECE_SIZE)
        *last += message->size;
    else
        byte_queue_append(&piece_sizes, &message->size, sizeof message->size);
    byte_queue_append(&pmi_values, message->body, message->size);
}

static void broadcast_pmi_values(void)
{
    for (; piece_sizes.size > 0; byte_queue_consume(&piece_sizes, sizeof(size_t))) {
        size_t size = *(size_t *)byte_queue_front(&piece_sizes);
        route_send(LAUNCHER_MSG_PMI_VALUES, PARTY_FRONTEND, PARTY_AGENTS,
                   byte_queue_front(&pmi_values), size);
        byte_queue_consume(&pmi_values, size);
    }
}

void frontend_barrier_add_addresses(const struct launcher_message *message)
{
    byte_queue_append(&addresses, message->body, message->size);
}

static void broadcast_addresses(void)
{
    bool fits = addresses.size * tree_child_count() <= ADDRESS_COPIES_LIMIT;
    for (size_t done = 0; fits && done < addresses.size; done += CHANNEL_PIECE_SIZE)
        route_send(LAUNCHER_MSG_ADDRESSES, PARTY_FRONTEND, PARTY_AGENTS, addresses.memory + done,
                   MIN(addresses.size - done, CHANNEL_PIECE_SIZE));
    byte_queue_clear(&addresses);
}

bool frontend_barrier_set_state(const struct launcher_message *message)
{
    int32_t state;
    if (!launcher_message_read(message, &state, sizeof state))
        return false;
    has_waiters = state == BARRIER_PARTIAL;
    if (state == BARRIER_FULL) {
        broadcast_pmi_values();
        broadcast_addresses();
        route_send(LAUNCHER_MSG_BARRIER_PASSED, PARTY_FRONTEND, PARTY_AGENTS, NULL, 0);
    }
    return true;
}

bool frontend_barrier_has_waiters(void)
{
    return has_waiters;
}
