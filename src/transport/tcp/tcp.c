/* The transport's table, its start and end, and polling. */
#include "transport/tcp/tcp.h"

#include <stdio.h>
#include <string.h>

enum {
    /* Up to this many links, reading each in turn beats asking epoll and then reading. */
    DIRECT_LINK_LIMIT = 2,
    POLLS_PER_HANDSHAKE_CHECK = 16,
};

struct tcp_state tcp = {.links = LIST_EMPTY(tcp.links),
                        .deferred = LIST_EMPTY(tcp.deferred),
                        .failovers = LIST_EMPTY(tcp.failovers),
                        .loop = EVENT_LOOP_INITIALIZER};

static bool flush_is_waiting;

static bool tcp_open(const struct weft_host *host, bool requested, char reason[WEFT_REASON_SIZE])
{
    (void)requested, (void)reason; /* any job may be joined by one from another host */
    tcp.host = host;
    return true;
}

static bool tcp_init(char reason[WEFT_REASON_SIZE])
{
    if (!event_loop_open(&tcp.loop, EVENT_LOOP_POLLED)) {
        snprintf(reason, WEFT_REASON_SIZE, "cannot watch sockets (%m)");
        return false;
    }
    return tcp_interfaces_discover(&tcp.interfaces, &tcp.names, reason) &&
           tcp_listener_open(reason);
}

static void tcp_close(void)
{
    tcp_listener_close();
    tcp_health_stop();
    tcp_send_buffers_stop();
    event_loop_close(&tcp.loop);
}

static size_t tcp_write_address(void *address, size_t room)
{
    size_t size = tcp_interfaces_size(&tcp.interfaces);
    if (size <= room)
        memcpy(address, &tcp.interfaces, size);
    return size;
}

static bool tcp_flush(void)
{
    tcp_output_write_deferred();
    flush_is_waiting = !tcp_links_are_acknowledged() || !list_is_empty(&tcp.failovers);
    return !flush_is_waiting;
}

static bool poll_each_link(void)
{
    bool happened = false;
    LIST_FOR_EACH_SAFE (link, &tcp.links)
        happened |= tcp_link_poll(CONTAINER_OF(link, struct tcp_link, link));
    return happened;
}

static bool tcp_poll(bool slow_path)
{
    bool has_handshakes = tcp.active_connectors + tcp.unauthenticated > 0;
    if (LIKELY(!slow_path && tcp.link_count == 0 && !has_handshakes))
        return false;
    tcp.polls++;
    bool happened = !list_is_empty(&tcp.deferred);
    if (happened)
        tcp_output_write_deferred();
    if (slow_path || tcp.link_count > DIRECT_LINK_LIMIT ||
        (has_handshakes && tcp.polls % POLLS_PER_HANDSHAKE_CHECK == 0))
        happened |= event_loop_poll(&tcp.loop);
    else
        happened |= poll_each_link();
    if (!list_is_empty(&tcp.deferred))
        tcp_output_write_deferred(); /* the answers to what has just arrived */
    return happened;
}

static enum weft_result tcp_arm(int *descriptor)
{
    *descriptor = tcp.loop.descriptor;
    if (!list_is_empty(&tcp.deferred))
        return WEFT_AGAIN;
    /* No event tells of an acknowledgement. */
    return flush_is_waiting ? WEFT_PENDING : WEFT_DONE;
}

const struct weft_transport tcp_transport = {
    .version = WEFT_TRANSPORT_VERSION,
    .name = "tcp",
    .priority = 10,
    .open = tcp_open,
    .init = tcp_init,
    .close = tcp_close,
    .address = tcp_write_address,
    .reach = tcp_reach,
    .disconnect = tcp_disconnect,
    .reserve = tcp_reserve,
    .commit = tcp_commit,
    .send = tcp_send,
    .flush = tcp_flush,
    .poll = tcp_poll,
    .arm = tcp_arm,
};
