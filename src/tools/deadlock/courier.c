#include "tools/deadlock/courier.h"

#include "base/constants.h"
#include "base/object.h"
#include "bootstrap/deadlock_protocol.h"
#include "bootstrap/launcher_protocol.h"
#include "p2p/active_message.h"
#include "p2p/engine.h"
#include "tools/deadlock/exits.h"

static uint8_t letter_kind;

struct piece_header {
    uint64_t total, offset;
    uint32_t topic, number;
};

enum { PIECE_LIMIT = BOOTSTRAP_RELAY_LIMIT - sizeof(struct piece_header) };

bool courier_has_news;

static void (*listeners[TOPICS])(int from, struct letter_piece piece);
static void (*listeners_for_returns[TOPICS])(int to, uint32_t number);

static void accept_piece(int from, struct piece_header header, const void *bytes, size_t size)
{
    struct letter_piece piece = {header.total, header.offset, header.number, bytes, size};
    if (header.topic < TOPICS && size <= header.total && header.offset <= header.total - size)
        listeners[header.topic](from, piece);
}

static int handle_frame(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    accept_piece(peer->process, *(const struct piece_header *)header, data, size);
    return 0;
}

static void handle_notice(const void *bytes, size_t size)
{
    struct notice notice;
    struct piece_header header;
    _Static_assert(sizeof header <= NOTICE_QUOTE_SIZE, "a notice must say which letter it means");
    if (size < NOTICE_HEADER_SIZE)
        return;
    memcpy(&notice, bytes, size);
    size -= NOTICE_HEADER_SIZE;
    if (notice.kind == NOTICE_EXITS) {
        exits_take(notice.number, notice.bytes, size);
        courier_has_news = true;
    } else if (notice.kind == NOTICE_OUTSIDE && size >= sizeof header) {
        memcpy(&header, notice.bytes, sizeof header);
        if (header.topic < TOPICS && listeners_for_returns[header.topic])
            listeners_for_returns[header.topic]((int)notice.number, header.number);
    }
}

static void handle_relayed(int from, const void *bytes, size_t size)
{
    struct piece_header header;
    if (from == PARTY_LAUNCHER)
        handle_notice(bytes, size);
    if (from < 0 || size < sizeof header)
        return;
    memcpy(&header, bytes, sizeof header);
    accept_piece(from, header, (const char *)bytes + sizeof header, size - sizeof header);
}

void courier_listen(enum topic topic, void (*take)(int from, struct letter_piece piece))
{
    listeners[topic] = take;
}

void courier_start(void)
{
    bootstrap_take_relayed = handle_relayed;
    letter_kind = am_register((struct am_handler){.diagnostic = true,
                                                  .expendable = true,
                                                  .header_size = sizeof(struct piece_header),
                                                  .handle = handle_frame});
}

void courier_listen_for_returns(enum topic topic, void (*take)(int to, uint32_t number))
{
    listeners_for_returns[topic] = take;
}

static void send_by_agents(int to, struct piece_header header, const char *bytes)
{
    size_t size = header.total;
    struct {
        struct piece_header header;
        char bytes[PIECE_LIMIT];
    } piece = {.header = header};
    for (; piece.header.offset < size; piece.header.offset += PIECE_LIMIT) {
        size_t length = MIN(size - piece.header.offset, PIECE_LIMIT);
        memcpy(piece.bytes, bytes + piece.header.offset, length);
        bootstrap_relay(to, &piece, sizeof piece.header + length);
    }
}

static int send_by_frames(int to, struct piece_header header, const void *bytes)
{
    struct weft_peer *peer;
    TRY(peer_get(to, &peer));
    size_t limit = peer->rails[0]->frame_limit;
    for (size_t size = header.total; header.offset < size; header.offset += limit) {
        struct payload payload = {NULL, bytes, (int64_t)header.offset,
                                  MIN(size - header.offset, limit)};
        TRY(am_send(peer, letter_kind, &header, &payload, 0));
    }
    return 0;
}

bool courier_is_usable(void)
{
    return bootstrap_can_relay() || this_job.size == 1 ||
           object_find(OBJECT_COMM, WEFT_COMM_WORLD) || engine_answers_until_exit();
}

void courier_send(int to, enum topic topic, uint32_t number, const void *bytes, size_t size)
{
    struct piece_header header = {size, 0, topic, number};
    if (bootstrap_can_relay())
        send_by_agents(to, header, bytes);
    else
        (void)send_by_frames(to, header, bytes);
}
