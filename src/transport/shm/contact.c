/* First contact. Each side connects once to the other's abstract Unix socket, leaves a greeting
 * with its segment and its doorbell, and hangs up; the kernel keeps all that until it is accepted.
 */
#include "base/log.h"
#include "base/proof.h"
#include "boot/boot.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum { PROTOCOL_VERSION = 1, CALLER_LIMIT = SHM_PEER_LIMIT, EVENTS_PER_CALL = 16 };

struct greeting {
    uint32_t version;
    uint32_t number; /* the sender's for the receiver, which is its bit in the sender's mailbox */
    struct weft_name from;
    uint64_t to_socket; /* random, so a proof is of no use elsewhere */
    struct layout layout;
    struct proof proof; /* of all the above */
};

struct descriptors {
    int segment, doorbell;
};

/* A greeting and its descriptors, laid out for sendmsg and recvmsg. */
struct letter {
    struct greeting greeting;
    struct iovec text;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct descriptors))];
    struct msghdr header;
};

static int listener = -1, events = -1;
static uint64_t own_socket_id;
static uint32_t greetings_seen;

void endpoint_fail(struct shm_endpoint *endpoint, const char *reason)
{
    endpoint->trouble = reason;
    shm.needs_care = true;
}

void shm_give_up(const char *task)
{
    log_line("cannot %s (%m), so the job ends; raise `ulimit -n`, or free some memory", task);
    boot_abort(1);
}

static struct sockaddr_un socket_name(uint64_t id)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "weft-shm-%016" PRIx64, id);
    return name;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool watch(int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = descriptor};
    return epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

static bool is_own_user(int connection, pid_t *pid)
{
    struct ucred other;
    socklen_t size = sizeof other;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &size) != 0)
        return false;
    *pid = other.pid;
    return other.uid == geteuid();
}

static void prepare_letter(struct letter *letter)
{
    *letter = (struct letter){
        .text = {&letter->greeting, sizeof letter->greeting},
        .header = {.msg_iov = &letter->text,
                   .msg_iovlen = 1,
                   .msg_control = letter->control,
                   .msg_controllen = sizeof letter->control},
    };
}

static bool sign(const struct weft_name *other, const struct greeting *greeting,
                 struct proof *proof)
{
    return shm.host->prove(other, greeting, offsetof(struct greeting, proof), proof->bytes);
}

static bool send_greeting(const struct shm_endpoint *endpoint, int connection, pid_t *pid)
{
    struct letter letter;
    prepare_letter(&letter);
    struct greeting *greeting = &letter.greeting;
    *greeting = (struct greeting){PROTOCOL_VERSION,    endpoint->number, shm.host->name,
                                  endpoint->socket_id, shm.layout,       {{0}}};
    greeting->layout.ring_offset = endpoint->ring_offset;
    sign(&endpoint->name, greeting, &greeting->proof);

    struct descriptors own = {shm.segment, shm.doorbell};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&letter.header);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof own), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &own, sizeof own);

    struct sockaddr_un name = socket_name(endpoint->socket_id);
    if (connect(connection, (struct sockaddr *)&name, sizeof name) != 0)
        return false;
    errno = EACCES;
    return is_own_user(connection, pid) && sendmsg(connection, &letter.header, MSG_NOSIGNAL) >= 0;
}

/* Tells the peer that a greeting waits for it. We can once we have its mailbox. */
static void knock(struct shm_endpoint *endpoint)
{
    if (endpoint->greeted && endpoint->mailbox)
        atomic_fetch_add(&endpoint->mailbox->greetings, 1);
}

static void watch_for_exit(struct shm_endpoint *endpoint, pid_t pid)
{
    endpoint->exit_watch = (int)syscall(SYS_pidfd_open, pid, 0);
    if (endpoint->exit_watch >= 0 ? !watch(endpoint->exit_watch) : errno == EMFILE)
        shm_give_up("watch a process of another job");
    if (endpoint->exit_watch < 0 && errno == ESRCH)
        endpoint_fail(endpoint, "it has exited");
}

void contact_forget(struct shm_endpoint *endpoint)
{
    if (endpoint->exit_watch < 0)
        return;
    epoll_ctl(events, EPOLL_CTL_DEL, endpoint->exit_watch, NULL);
    close(endpoint->exit_watch);
    endpoint->exit_watch = -1;
}

/* Says whether the descriptor watches a process. */
static bool note_exit(int descriptor)
{
    for (uint32_t i = 0; i < shm.endpoint_count; i++) {
        if (shm.endpoints[i] && shm.endpoints[i]->exit_watch == descriptor) {
            contact_forget(shm.endpoints[i]);
            endpoint_fail(shm.endpoints[i], "it has exited");
            return true;
        }
    }
    return false;
}

void contact_greet(struct shm_endpoint *endpoint)
{
    pid_t pid;
    int connection = new_socket();
    endpoint->greeted = connection >= 0 && send_greeting(endpoint, connection, &pid);
    if (endpoint->greeted && endpoint->name.job != shm.host->name.job)
        watch_for_exit(endpoint, pid);
    if (endpoint->greeted)
        knock(endpoint);
    else if (errno == EAGAIN || errno == ETOOMANYREFS || errno == EINTR)
        shm.needs_care = true;
    else if (errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE)
        endpoint_fail(endpoint, "it has exited");
    else
        shm_give_up("connect to a rank of this host");
    close(connection);
}

static struct shm_endpoint *endpoint_of(const struct weft_peer *peer)
{
    for (uint32_t i = shm.endpoint_count; peer && i-- > 0;)
        if (shm.endpoints[i] && shm.endpoints[i]->base.peer == peer)
            return shm.endpoints[i];
    return NULL;
}

static bool is_genuine(const struct greeting *greeting)
{
    struct proof proof;
    return greeting->version == PROTOCOL_VERSION && greeting->to_socket == own_socket_id &&
           greeting->number < SHM_PEER_LIMIT && sign(&greeting->from, greeting, &proof) &&
           proof_equal(&proof, &greeting->proof);
}

/* Says whether the descriptors now belong to an endpoint. */
static bool welcome(const struct greeting *greeting, struct descriptors theirs, pid_t pid)
{
    const struct layout *layout = &greeting->layout;
    struct shm_endpoint *endpoint = endpoint_of(shm.host->peer_named(&greeting->from));
    if (!endpoint || endpoint->mailbox)
        return false;
    struct mailbox *mailbox = segment_map(theirs.segment, 0, layout->base_size);
    endpoint->in =
        mailbox ? segment_map(theirs.segment, layout->ring_offset, layout->ring_size) : NULL;
    if (!endpoint->in)
        shm_give_up("map the memory of a rank of this host");
    endpoint->layout = *layout;
    endpoint->mailbox = mailbox;
    endpoint->segment = theirs.segment;
    endpoint->doorbell = theirs.doorbell;
    endpoint->pid = pid;
    endpoint->busy_word = &mailbox->busy[greeting->number / 64];
    endpoint->busy_bit = 1ull << greeting->number % 64;
    knock(endpoint);
    ring_watch(endpoint);
    ring_notify(endpoint); /* of what we wrote while we could not */
    return true;
}

/* Says whether the caller is done with, which it is not until it has spoken or hung up. */
static bool read_greeting(int connection)
{
    pid_t pid;
    struct letter letter;
    prepare_letter(&letter);
    if (!is_own_user(connection, &pid))
        return true;
    ssize_t size = recvmsg(connection, &letter.header, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno != EAGAIN;
    struct descriptors theirs = {-1, -1};
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&letter.header);
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(&theirs, CMSG_DATA(rights), MIN(sizeof theirs, rights->cmsg_len - CMSG_LEN(0)));
    bool genuine = size == sizeof letter.greeting && is_genuine(&letter.greeting);
    if (genuine && letter.header.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        shm_give_up("take the memory of a rank of this host");
    }
    if (!genuine || !welcome(&letter.greeting, theirs, pid)) {
        close(theirs.segment);
        close(theirs.doorbell);
    }
    return true;
}

static bool accept_callers(void)
{
    bool any = false;
    for (int connection;
         (connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        if (read_greeting(connection))
            close(connection);
        else if (!watch(connection))
            shm_give_up("wait for a rank of this host");
        any = true;
    }
    if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
        shm_give_up("accept a rank of this host");
    return any;
}

bool contact_listen(void)
{
    struct epoll_event ready[EVENTS_PER_CALL];
    bool happened = false;
    greetings_seen = shm.mailbox->greetings;
    int count = epoll_wait(events, ready, EVENTS_PER_CALL, 0);
    for (int i = 0; i < count; i++) {
        int descriptor = ready[i].data.fd;
        if (descriptor == listener) {
            happened |= accept_callers();
        } else if (descriptor != shm.doorbell && note_exit(descriptor)) {
            happened = true;
        } else if (descriptor != shm.doorbell && read_greeting(descriptor)) {
            epoll_ctl(events, EPOLL_CTL_DEL, descriptor, NULL);
            close(descriptor);
            happened = true;
        }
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
    struct sockaddr_un name = socket_name(own_socket_id);
    listener = new_socket();
    events = epoll_create1(EPOLL_CLOEXEC);
    shm.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return listener >= 0 && events >= 0 && shm.doorbell >= 0 &&
           bind(listener, (struct sockaddr *)&name, sizeof name) == 0 &&
           listen(listener, CALLER_LIMIT) == 0 && watch(listener) && watch(shm.doorbell);
}

void contact_stop(void)
{
    close(listener);
    close(events);
    close(shm.doorbell);
    listener = events = -1;
    greetings_seen = 0;
}
