/* A proved connection: its socket's settings, its life, and its turn in a poll. */
#include "transport/tcp/tcp.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

enum { KEEPALIVE_PROBES = 4 };

static void set_option(int descriptor, int level, int option, int value)
{
    setsockopt(descriptor, level, option, &value, sizeof value);
}

/* The peer's kernel answers the probes, however long its process computes. */
void tcp_probe_when_idle(int descriptor)
{
    int seconds = (int)parameters.tcp_timeout;
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static void configure(const struct tcp_link *link)
{
    static const char plainest[] = "reno";
    int descriptor = link->watch.descriptor;
    set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Loopback has no congestion, and pacing only slows it. */
    if (link->ends.local == TCP_NO_INTERFACE && link->ends.remote == TCP_NO_INTERFACE)
        setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, plainest, sizeof plainest);
    else
        tcp_probe_when_idle(descriptor);
}

/* In Mbit/s; 0 if the interface does not say. */
static int nominal_speed(int interface)
{
    char path[sizeof "/sys/class/net//speed" + IF_NAMESIZE], text[16] = "";
    if (interface == TCP_NO_INTERFACE)
        return 0;
    snprintf(path, sizeof path, "/sys/class/net/%s/speed", tcp.names.of[interface]);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long speed = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return (int)MAX(speed, 0);
}

static void handle_events(struct tcp_watch *watch, uint32_t events)
{
    struct tcp_link *link = CONTAINER_OF(watch, struct tcp_link, watch);
    if (events & EPOLLOUT) {
        /* Room stays watched until it is found needless, which saves two calls for each piece. */
        if (link->out.blocked)
            tcp_output_resume(link);
        else
            tcp_watch_for(watch, EPOLLIN);
    }
    if (events & ~EPOLLOUT)
        tcp_input_read(link);
}

bool tcp_link_poll(struct tcp_link *link)
{
    bool wrote = link->out.blocked && tcp_output_resume(link);
    return tcp_input_read(link) || wrote;
}

struct tcp_link *tcp_link_create(struct tcp_peer *peer, struct tcp_watch *watch,
                                 struct tcp_ends ends)
{
    /* The buffers are always filled from their start, so short frames touch few of their pages. */
    struct tcp_link *link = malloc(sizeof *link + 2 * TCP_BUFFER_SIZE);
    if (!link)
        return NULL;
    *link = (struct tcp_link){
        .watch = {.descriptor = watch->descriptor, .events = EPOLLOUT, .ready = handle_events},
        .peer = peer,
        .ends = ends,
        .nominal_speed = peer->rail_count > 1 ? nominal_speed(ends.local) : 0,
        .in.buffer = (char *)(link + 1),
        .out.buffer = (char *)(link + 1) + TCP_BUFFER_SIZE};
    tcp_watch_for(&link->watch, EPOLLIN); /* as a change of events, which hands them to the link */
    *watch = (struct tcp_watch){.descriptor = -1};
    configure(link);
    list_append(&tcp.links, &link->link);
    tcp.link_count++;
    return link;
}

void tcp_link_destroy(struct tcp_link *link)
{
    tcp_output_drop(link);
    tcp_watch_close(&link->watch);
    list_remove(&link->link);
    tcp.link_count--;
    free(link->in.unplaced);
    free(link);
}

/* If a frame comes in after a process has closed its socket, the kernel resets the connection and
 * drops what it had yet to send. What the peer's kernel has acknowledged stays readable. */
bool tcp_links_have_arrived(void)
{
    bool arrived = true;
    LIST_FOR_EACH (item, &tcp.links) {
        const struct tcp_link *link = CONTAINER_OF(item, struct tcp_link, link);
        int unacknowledged = 0;
        /* The peer may be waiting likewise. */
        set_option(link->watch.descriptor, IPPROTO_TCP, TCP_QUICKACK, 1);
        ioctl(link->watch.descriptor, SIOCOUTQ, &unacknowledged);
        if (link->out.blocked || unacknowledged > 0)
            arrived = false;
    }
    return arrived;
}
