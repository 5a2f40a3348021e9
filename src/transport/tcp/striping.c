/* Striping long messages over a peer's links by their measured rates.
 *
 * A link takes a piece only when its last one has nearly left, as the kernel is told to queue
 * little. Pieces are sized to take about equally long on all links, so that none holds up the
 * end of a message. A link that is far slower than the best is left out, and tried again now and
 * then. */
#include "transport/tcp/tcp.h"

#include <netinet/tcp.h>

enum {
    SHORTEST_PIECE = 16 * KIB,
    BEST_PIECE_LOWEST = 128 * KIB,
    BEST_PIECE_HIGHEST = 512 * KIB,
    PIECE_TIME = MILLISECOND,
    QUEUED_PIECES = 4,     /* keep a link of known rate busy while this process lacks a CPU */
    WORTHWHILE_SHARE = 16, /* the inverse of the least share of the best link's rate */
    IDLE_GAP = 500 * MICROSECOND, /* after a piece, from which on the link may have run dry */
    SHORTEST_MEASUREMENT = 10 * MILLISECOND,
    DECAY_TIME = 100 * MILLISECOND,
    LEAST_SAMPLES = 8,      /* pieces */
    RATE_LIFETIME = SECOND, /* for which a measured rate is used */
};

/* Bytes in a nanosecond, or 0 if the link has not been seen at its limit lately. */
static double rate_of(const struct tcp_link *link, int64_t now)
{
    const struct tcp_rate_meter *meter = &link->meter;
    bool known = meter->nanoseconds >= SHORTEST_MEASUREMENT && now - meter->full_at < RATE_LIFETIME;
    return known ? meter->bytes / meter->nanoseconds : 0;
}

/* Sizes are powers of two, so that they seldom change. */
static void set_sizes(struct tcp_link *link, double ideal, int queued_pieces)
{
    int size = SHORTEST_PIECE;
    while (size * 1.5 < ideal)
        size *= 2;
    int queue = size > SHORTEST_PIECE ? size * queued_pieces : size;
    if (link->meter.queue_size != queue)
        setsockopt(link->watch.descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &queue, sizeof queue);
    link->meter.queue_size = queue;
    link->meter.piece_size = (size_t)size;
}

/* One slow piece may only mean that a process lacked a CPU. */
static bool is_too_slow(const struct tcp_link *link, double best_rate, int64_t now)
{
    double rate = rate_of(link, now);
    return rate > 0 && rate * WORTHWHILE_SHARE < best_rate && link->meter.samples >= LEAST_SAMPLES;
}

static void assign(struct tcp_rail *rail, struct tcp_link *link)
{
    rail->link = link;
    rail->endpoint.bulk_limit =
        link && link->meter.piece_size ? link->meter.piece_size : TCP_PIECE_LIMIT;
}

void tcp_rebalance_rails(struct tcp_peer *peer)
{
    struct tcp_link *best = peer->link_count > 0 && !peer->lost ? peer->links[0] : NULL;
    int own_count = best && peer->link_count > 1 ? peer->link_count : 0;
    int64_t now = clock_now();
    for (int i = 1; i < own_count; i++)
        if (rate_of(peer->links[i], now) > rate_of(best, now))
            best = peer->links[i];
    double best_rate = best ? rate_of(best, now) : 0;
    double best_piece = MIN(MAX(best_rate * PIECE_TIME, BEST_PIECE_LOWEST), BEST_PIECE_HIGHEST);
    for (int i = 0; i < own_count; i++) {
        double rate = rate_of(peer->links[i], now);
        if (rate > 0)
            set_sizes(peer->links[i], best_piece * rate / best_rate, QUEUED_PIECES);
        else if (peer->links[i]->meter.piece_size == 0)
            set_sizes(peer->links[i], best_piece, 1);
    }
    for (int i = 0; i < peer->rail_count; i++) {
        bool worthwhile = i < own_count && !is_too_slow(peer->links[i], best_rate, now);
        assign(&peer->rails[i], worthwhile ? peer->links[i] : best);
    }
}

void tcp_meter_start(struct tcp_link *link)
{
    struct tcp_rate_meter *meter = &link->meter;
    int64_t now = clock_now();
    if (now - meter->full_at >= RATE_LIFETIME) {
        meter->bytes = meter->nanoseconds = 0;
        meter->samples = 0;
    } else if (now - meter->free_at < IDLE_GAP) {
        double duration = (double)(now - meter->full_at),
               kept = DECAY_TIME / (DECAY_TIME + duration);
        meter->bytes = meter->bytes * kept + (double)meter->written;
        meter->nanoseconds = meter->nanoseconds * kept + duration;
        meter->samples++;
    }
    meter->full_at = now;
    meter->written = 0;
}

void tcp_meter_stop(struct tcp_link *link)
{
    link->meter.free_at = clock_now();
    if (link->peer->link_count > 1)
        tcp_rebalance_rails(link->peer);
}
