/* The socket that peers connect to, and taking their greetings. */
#include "base/close_on_fork.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CALLER_LIMIT = SHM_PEER_LIMIT, EVENTS_PER_CALL = 16 };

/* An accepted connection on which a greeting is still to come. */
struct visitor {
    struct list link;
    int connection;
    bool asked; /* for its files, which must not lie unread while the program computes */
};

enum visit_outcome { VISIT_SILENT, VISIT_ASKED, VISIT_OVER, VISIT_KEPT };

static int listener = -1, events = -1;
static struct list visitors = LIST_EMPTY(visitors);
static uint64_t own_socket_id;
static uint32_t greetings_seen;

struct sockaddr_un contact_socket_name(uint64_t id)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "weft-shm-%016" PRIx64, id);
    return name;
}

int contact_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool contact_watch(int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = descriptor};
    return epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

/* Closing alone leaves it watched for as long as a forked child has it open. */
void contact_close(int *descriptor)
{
    if (*descriptor < 0)
        return;
    epoll_ctl(events, EPOLL_CTL_DEL, *descriptor, NULL);
    close(*descriptor);
    *descriptor = -1;
}

bool contact_answer(int connection, enum shm_answer answer)
{
    return send(connection, &(uint8_t){answer}, 1, MSG_NOSIGNAL) == 1;
}

static struct shm_endpoint *endpoint_of(const struct weft_peer *peer)
{
    for (uint32_t i = shm.endpoint_count; peer && i-- > 0;)
        if (shm.endpoints[i] && shm.endpoints[i]->base.peer == peer)
            return shm.endpoints[i];
    return NULL;
}

/* The endpoint takes over the files. */
static void welcome(struct shm_endpoint *endpoint, const struct shm_visit *visit)
{
    const struct layout *layout = &visit->greeting.layout;
    struct mailbox *mailbox = segment_map(visit->segment, 0, layout->base_size);
    endpoint->in =
        mailbox ? segment_map(visit->segment, layout->ring_offset, layout->ring_size) : NULL;
    if (!endpoint->in)
        shm_give_up("map the memory of a rank of this host");
    atomic_store_explicit(&endpoint->in->opened, true, memory_order_relaxed);
    endpoint->layout = *layout;
    endpoint->mailbox = mailbox;
    endpoint->segment = visit->segment;
    endpoint->doorbell = visit->doorbell;
    endpoint->pid = visit->pid;
    endpoint->busy_word = &mailbox->busy[visit->greeting.number / 64];
    endpoint->busy_bit = 1ull << visit->greeting.number % 64;
    caller_knock(endpoint);
    ring_watch(endpoint);
    ring_notify(endpoint); /* of what we wrote while we could not */
}

static enum visit_outcome refuse(int connection, struct shm_visit *visit)
{
    greeting_close_files(visit);
    if (is_of_another_job(&visit->greeting.from))
        contact_answer(connection, SHM_REFUSED);
    return VISIT_OVER;
}

static enum visit_outcome admit(int connection, struct shm_visit *visit)
{
    const struct weft_name *name = &visit->greeting.from;
    if (visit->truncated) {
        errno = EMFILE;
        shm_give_up("take the memory of a rank of this host");
    }
    struct shm_endpoint *endpoint = endpoint_of(shm.host->peer_named(name));
    if (!endpoint || endpoint->mailbox)
        return refuse(connection, visit);
    if (visit->segment < 0 && !greeting_open_files(visit))
        return contact_answer(connection, SHM_SEND_FILES) ? VISIT_ASKED : VISIT_OVER;
    welcome(endpoint, visit);
    if (visit->greeting.files.device != 0)
        contact_answer(connection, SHM_WELCOME);
    if (!is_of_another_job(name))
        return VISIT_OVER;
    endpoint->contact.incoming = connection;
    return VISIT_KEPT;
}

static enum visit_outcome hear_greeting(int connection)
{
    struct shm_visit visit;
    enum shm_hearing hearing = greeting_hear(connection, &visit);
    if (hearing != SHM_HEARD_GREETING)
        return hearing == SHM_HEARD_NOTHING ? VISIT_SILENT : VISIT_OVER;
    if (is_of_another_job(&visit.greeting.from) &&
        callers_adopt(&visit.greeting.from, connection)) {
        greeting_close_files(&visit);
        return VISIT_KEPT;
    }
    return greeting_is_genuine(&visit.greeting, own_socket_id) ? admit(connection, &visit)
                                                               : refuse(connection, &visit);
}

static void await_greeting(int connection, bool asked)
{
    struct visitor *visitor = malloc(sizeof *visitor);
    if (!visitor || !contact_watch(connection))
        shm_give_up("wait for a rank of this host");
    *visitor = (struct visitor){.connection = connection, .asked = asked};
    list_append(&visitors, &visitor->link);
    if (asked)
        shm.host->hold(true);
}

static void stop_awaiting(struct visitor *visitor)
{
    epoll_ctl(events, EPOLL_CTL_DEL, visitor->connection, NULL);
    if (visitor->asked)
        shm.host->hold(false);
    list_remove(&visitor->link);
    free(visitor);
}

static void receive(int connection, bool asked)
{
    enum visit_outcome outcome = hear_greeting(connection);
    if (outcome == VISIT_OVER)
        close(connection);
    else if (outcome != VISIT_KEPT)
        await_greeting(connection, asked || outcome == VISIT_ASKED);
}

static bool hear_visitor(int connection)
{
    LIST_FOR_EACH (link, &visitors) {
        struct visitor *visitor = CONTAINER_OF(link, struct visitor, link);
        if (visitor->connection == connection) {
            bool asked = visitor->asked;
            stop_awaiting(visitor);
            receive(connection, asked);
            return true;
        }
    }
    return false;
}

static bool accept_visitors(void)
{
    bool any = false;
    for (int connection;
         (connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        close_on_fork(connection);
        receive(connection, false);
        any = true;
    }
    if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
        shm_give_up("accept a rank of this host");
    return any;
}

static bool take_news(int descriptor)
{
    if (descriptor == listener)
        return accept_visitors();
    return descriptor != shm.doorbell && descriptor != shm.pipe_doorbell[0] &&
           (hear_visitor(descriptor) || caller_hear(descriptor));
}

/* Takes all the news, so that a knock cannot go unanswered behind other events. */
bool contact_listen(void)
{
    struct epoll_event ready[EVENTS_PER_CALL];
    bool happened = false;
    greetings_seen = shm.mailbox->greetings;
    for (int count = EVENTS_PER_CALL; count == EVENTS_PER_CALL;) {
        count = epoll_wait(events, ready, EVENTS_PER_CALL, 0);
        for (int i = 0; i < count; i++)
            happened |= take_news(ready[i].data.fd);
    }
    return happened;
}

/* For after a store that a peer must notice, when we cannot wake it for want of its greeting. With
 * the fence, either it finds the store when it first looks, or we find its knock. */
void contact_listen_if_greeted(void)
{
    if (atomic_fetch_add(&shm.mailbox->greetings, 0) != greetings_seen)
        contact_listen();
}

int contact_descriptor(void)
{
    return events;
}

bool contact_start(uint64_t *socket_id)
{
    if (random_fill(&own_socket_id, sizeof own_socket_id) != 0)
        return false;
    *socket_id = own_socket_id;
    struct sockaddr_un name = contact_socket_name(own_socket_id);
    listener = contact_socket();
    if (listener < 0)
        return false;
    close_on_fork(listener);
    events = epoll_create1(EPOLL_CLOEXEC);
    shm.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return events >= 0 && shm.doorbell >= 0 &&
           bind(listener, (struct sockaddr *)&name, sizeof name) == 0 &&
           listen(listener, CALLER_LIMIT) == 0 && contact_watch(listener) &&
           contact_watch(shm.doorbell);
}

void contact_stop(void)
{
    callers_stop();
    LIST_FOR_EACH_SAFE (link, &visitors) {
        struct visitor *visitor = CONTAINER_OF(link, struct visitor, link);
        int connection = visitor->connection;
        stop_awaiting(visitor);
        close(connection);
    }
    close(listener);
    close(events);
    close(shm.doorbell);
    close(shm.pipe_doorbell[0]);
    close(shm.pipe_doorbell[1]);
    listener = events = -1;
    greetings_seen = 0;
}
