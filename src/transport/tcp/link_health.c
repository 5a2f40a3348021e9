/* Reviewing links for stalls (transport/failover/stall.h). It is the peer's kernel that answers,
 * which it can whether or not the process runs. */
#include "transport/tcp/tcp.h"

#include <errno.h>

enum { KERNEL_TICKS = 20 * MILLISECOND }; /* by which its times may be off */

static void check_links(struct event_timer *timer);

void tcp_health_watch(struct tcp_instance *instance)
{
    instance->health_check.expired = check_links;
    if (!event_timer_is_running(&instance->health_check))
        event_timer_start(&instance->loop, &instance->health_check,
                          tcp_stall_time() / REVIEWS_PER_STALL);
}

void tcp_health_stop(struct tcp_instance *instance)
{
    event_timer_stop(&instance->loop, &instance->health_check);
}

void tcp_health_probe_links(struct tcp_peer *peer, enum tcp_frame_type type)
{
    for (int i = 0; i < peer->link_count; i++)
        tcp_output_send_control(peer->links[i], type);
}

/* Other peers are probed too, or each step of a collective would wait for a stall of its own. */
static void probe_links_near(const struct tcp_link *suspect, int64_t now)
{
    struct tcp_instance *instance = suspect->instance;
    bool all_peers = now - instance->all_probed_at >= tcp_stall_time();
    if (all_peers)
        instance->all_probed_at = now;
    LIST_FOR_EACH (item, &instance->links) {
        struct tcp_link *link = CONTAINER_OF(item, struct tcp_link, link);
        if (link->has_failover && (all_peers || link->peer == suspect->peer))
            tcp_output_send_control(link, TCP_PROBE_ALL);
    }
}

/* The kernel tells how long it has heard nothing, but not for how much of that it has waited. */
static void check_for_stall(struct tcp_link *link)
{
    int64_t now = clock_now(), silence = tcp_socket_silence(link->watch.descriptor);
    int64_t step = now - link->reviewed_at;
    bool has_waited =
        link->reviewed_at != 0 && silence >= link->ack_wait.silent_for + step + KERNEL_TICKS;
    link->reviewed_at = silence < 0 ? 0 : now;
    enum stall_verdict before = stall_verdict(&link->ack_wait, tcp_stall_time());
    stall_note(&link->ack_wait, has_waited ? STALL_PEER_ALIVE : STALL_NO_WAIT, step);
    enum stall_verdict verdict = stall_verdict(&link->ack_wait, tcp_stall_time());
    if (verdict == STALL_CERTAIN)
        tcp_output_break(link, ETIMEDOUT);
    else if (verdict == STALL_SUSPECTED && before == STALL_NONE)
        probe_links_near(link, now);
}

static void check_links(struct event_timer *timer)
{
    struct tcp_instance *instance = CONTAINER_OF(timer, struct tcp_instance, health_check);
    LIST_FOR_EACH (item, &instance->links) {
        struct tcp_link *link = CONTAINER_OF(item, struct tcp_link, link);
        link->peer->ack_requested = false; /* a query may have been lost with its link */
        tcp_output_trim(link, true);
        tcp_loss_check_send(link->peer);
        if (list_is_empty(&link->out.buffers))
            continue;
        tcp_health_watch(instance);
        if (link->has_failover && !link->out.error)
            check_for_stall(link);
    }
}
