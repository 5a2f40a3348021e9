#include "launcher/agent/rank_server.h"

#include "bootstrap/bootstrap.h"
#include "bootstrap/deadlock_protocol.h"
#include "launcher/agent/address_cache.h"
#include "launcher/agent/address_server.h"
#include "launcher/agent/binding.h"
#include "launcher/agent/descendants.h"
#include "launcher/agent/exit_notices.h"
#include "launcher/agent/fault_tolerance.h"
#include "launcher/agent/host_table_writer.h"
#include "launcher/agent/kill_on_close.h"
#include "launcher/agent/pmi_server.h"
#include "launcher/agent/profile_records.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/slot_relay.h"
#include "launcher/agent/spawned_launchers.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree_barrier.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* New connections beyond one for each rank, and these, displace the oldest. */
enum { SPARE_CONNECTIONS = 16, HELLO_SECONDS = 30 };

/* A connection that has yet to say hello. */
struct new_connection {
    struct event_watch watch;
    struct event_timer timeout;
    struct list entry;
};

static uint64_t agent;
static struct event_watch listener;
static struct list new_connections = LIST_EMPTY(new_connections);
static int new_connection_count;

struct agent_contact rank_server_contact(int rank)
{
    return (struct agent_contact){agent, rank};
}

static bool receive_from_rank(struct launcher_channel *channel,
                              const struct launcher_message *message)
{
    struct local_rank *rank = CONTAINER_OF(channel, struct local_rank, channel);
    int32_t finalized;
    if (message->from != rank->number)
        return false;
    switch (message->type) {
    case LAUNCHER_MSG_PUBLISH:
        address_server_publish(rank, message);
        return true;
    case LAUNCHER_MSG_FINALIZED:
        if (!launcher_message_read(message, &finalized, sizeof finalized))
            return false;
        rank->phase = finalized ? RANK_PHASE_FINALIZED : RANK_PHASE_ACTIVE;
        return true;
    case LAUNCHER_MSG_ABORT:
    case LAUNCHER_MSG_DEADLOCK:
    case LAUNCHER_MSG_CHECK_REPORT:
    case LAUNCHER_MSG_WARNING:
    case LAUNCHER_MSG_CRASH_REPORT:
        rank_drain_output(rank);
        return message->to == PARTY_FRONTEND && route_message(message);
    case LAUNCHER_MSG_BARRIER:
        tree_barrier_enter(rank);
        return true;
    case LAUNCHER_MSG_UNREACHABLE:
    case LAUNCHER_MSG_RELAY_TO_ALL:
        return message->to == PARTY_FRONTEND && route_message(message);
    case LAUNCHER_MSG_RELAY:
        if (message->to == PARTY_FRONTEND)
            return exit_notices_subscribe(rank, message);
        return message->to >= 0 && route_message(message);
    case LAUNCHER_MSG_FETCH:
        return address_cache_fetch(rank, message);
    case LAUNCHER_MSG_PROFILE_RECORD:
        if (!profile_records_map(rank, message))
            return false;
        channel_send(&rank->channel, &(struct launcher_message){.type = message->type,
                                                                .from = rank->number,
                                                                .to = rank->number});
        return true;
    default:
        return false;
    }
}

static void rank_disconnected(struct launcher_channel *channel)
{
    struct local_rank *rank = CONTAINER_OF(channel, struct local_rank, channel);
    if (rank->phase == RANK_PHASE_ACTIVE)
        rank_program_lost(rank);
}

/* Tells the sender of an out-of-band message that its receiver has ended its last session. */
static void notify_finalized(const struct launcher_message *message)
{
    if (message->from < 0 || message->size == 0)
        return;
    struct deadlock_notice notice = {.kind = NOTICE_FINALIZED, .number = message->to};
    size_t size = MIN(message->size, NOTICE_QUOTE_SIZE);
    memcpy(notice.bytes, message->body, size);
    route_send(LAUNCHER_MSG_RELAY, PARTY_FRONTEND, message->from, &notice,
               NOTICE_HEADER_SIZE + size);
}

bool rank_server_deliver(const struct launcher_message *message)
{
    struct local_rank *rank = ranks_find(message->to);
    if (!rank)
        return false;
    if (message->type == LAUNCHER_MSG_FETCH && message->from >= 0)
        address_cache_bypass(message->from);
    if (message->type == LAUNCHER_MSG_FETCH || message->type == LAUNCHER_MSG_FETCH_HOST)
        return address_server_receive(message);
    if (message->type == LAUNCHER_MSG_HOST_RECORDS)
        return address_cache_add(message);
    if (message->type == LAUNCHER_MSG_EXIT_LIST)
        return exit_notices_add(message);
    if (message->type == LAUNCHER_MSG_SLOTS)
        return slot_relay_deliver(message);
    channel_send(&rank->channel, message);
    if (message->type == LAUNCHER_MSG_RELAY && rank->phase == RANK_PHASE_FINALIZED)
        notify_finalized(message);
    return true;
}

void rank_server_broadcast(const struct launcher_message *message)
{
    for (struct local_rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++) {
        channel_send(&rank->channel, message);
        if (message->type == LAUNCHER_MSG_BARRIER_PASSED)
            pmi_server_pass_barrier(rank);
    }
}

/* A channel carries no descriptors, but the socket is still empty, and so takes this at once. It
 * fails while this user has too many descriptors in flight, as ranks that exchange segments may. */
static bool welcome_with_table(const struct local_rank *rank, int descriptor,
                               struct launcher_welcome *welcome)
{
    int table = host_table_writer_descriptor();
    struct launcher_header header = {LAUNCHER_MSG_WELCOME, sizeof *welcome, PARTY_FRONTEND,
                                     rank->number};
    struct iovec parts[] = {{&header, sizeof header}, {welcome, sizeof *welcome}};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof table)] = {0};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = COUNT_OF(parts),
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof table), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &table, sizeof table);
    return table >= 0 && sendmsg(descriptor, &message, MSG_NOSIGNAL) > 0;
}

static void welcome_with_host_map(struct local_rank *rank, const struct launcher_welcome *welcome)
{
    struct byte_queue body = {0};
    byte_queue_append(&body, welcome, sizeof *welcome);
    job_encode_host_map(&body);
    channel_send(&rank->channel, &(struct launcher_message){LAUNCHER_MSG_WELCOME, PARTY_FRONTEND,
                                                            rank->number, body.memory, body.size});
    byte_queue_clear(&body);
}

static void send_welcome(struct local_rank *rank, int descriptor)
{
    assert(!rank->channel.open && rank->phase != RANK_PHASE_ACTIVE);
    int local_rank = (int)(rank - ranks.items), first_host = job_first_host_with_ranks();
    struct launcher_welcome welcome = {.job = job.options.id,
                                       .secret = job.options.secret,
                                       .size = job.options.size,
                                       .application = job_application_of(rank->number),
                                       .universe_size = job.options.universe_size,
                                       .host_count = job.hosts.count - first_host,
                                       .local_rank = local_rank,
                                       .local_size = ranks.count,
                                       .oversubscribed = binding_is_oversubscribed(),
                                       .fault_tolerant = job.options.fault_tolerant,
                                       .first_cpu = binding_first_cpu(local_rank),
                                       .process_group = rank->process};
    rank->address_is_new = false;
    rank->phase = RANK_PHASE_ACTIVE;
    rank->program = socket_peer_credentials(descriptor).pid;
    rank->channel = (struct launcher_channel){.received = receive_from_rank,
                                              .lost = rank_disconnected,
                                              .message_limit = PUBLISHED_ADDRESS_LIMIT};
    channel_open(&rank->channel, descriptor, descriptor);
    if (!welcome_with_table(rank, descriptor, &welcome))
        welcome_with_host_map(rank, &welcome);
    agent_ft_replay_exits(&rank->channel);
}

/* A hello is sent in one piece, and so arrives in one. */
struct hello_message {
    struct launcher_header header;
    struct launcher_hello hello;
};

static struct local_rank *find_sender(const struct hello_message *message)
{
    bool valid =
        message->header.type == LAUNCHER_MSG_HELLO && message->header.size == sizeof message->hello;
    return valid ? ranks_find(message->header.from) : NULL;
}

/* A program may have gone just now, or have left its connection open in a forked child. */
static void detect_disconnect(struct local_rank *rank)
{
    struct descendant holder;
    channel_drain(&rank->channel);
    if (rank->channel.open && !descendant_read(rank->program, &holder)) {
        channel_drain(&rank->channel);
        channel_close(&rank->channel);
        rank_disconnected(&rank->channel);
    }
}

/* Without a wrapper, even an orphan can only have come from the MPI program. */
static bool is_child_of_program(const struct local_rank *rank, pid_t process)
{
    return rank->program == rank->group || descendant_of(process, rank->program);
}

/* True if the connection has become a rank's. */
static bool answer_hello(int descriptor, const struct hello_message *message)
{
    struct local_rank *rank = find_sender(message);
    if (!rank)
        return false;
    if (message->hello.version != LAUNCHER_PROTOCOL_VERSION) {
        launcher_report_failure(
            EXIT_FAILURE,
            "rank %d on %s uses the library of another version of Weft; start it with "
            "that version's mpiexec",
            rank->number, job_host_name_of(rank->number));
        return false;
    }
    detect_disconnect(rank);
    bool declared_dead = rank->reported && job.options.fault_tolerant;
    if (!rank->channel.open && rank->phase != RANK_PHASE_ACTIVE && !declared_dead) {
        send_welcome(rank, descriptor);
        return true;
    }
    struct launcher_header taken = {LAUNCHER_MSG_RANK_TAKEN, 0, PARTY_FRONTEND, rank->number};
    if (rank->channel.open && is_child_of_program(rank, socket_peer_credentials(descriptor).pid))
        send(descriptor, &taken, sizeof taken, 0);
    else if (rank->channel.open || rank->pmi.in_use)
        rank_refuse_second_program(rank);
    return false;
}

/* False if nothing has arrived yet. Otherwise `connection` is freed. */
static bool receive_hello(struct new_connection *connection, bool last_chance)
{
    struct hello_message message;
    int descriptor = connection->watch.descriptor;
    ssize_t got = recv(descriptor, &message, sizeof message, 0);
    if (got < 0 && errno == EAGAIN && !last_chance)
        return false;
    main_loop_watch(&connection->watch, 0);
    event_timer_stop(&main_loop, &connection->timeout);
    list_remove(&connection->entry);
    new_connection_count--;
    free(connection);
    if (got != sizeof message || !answer_hello(descriptor, &message))
        close(descriptor);
    return true;
}

static void hello_arrived(struct event_watch *watch)
{
    receive_hello(CONTAINER_OF(watch, struct new_connection, watch), false);
}

static void hello_timed_out(struct event_timer *timer)
{
    receive_hello(CONTAINER_OF(timer, struct new_connection, timeout), true);
}

/* The ranks of root may change their user. */
static bool is_trusted(int descriptor)
{
    struct ucred peer = socket_peer_credentials(descriptor);
    return peer.uid == geteuid() || (geteuid() == 0 && descendant_of(peer.pid, getpid()));
}

static void drop_oldest_connection(void)
{
    receive_hello(CONTAINER_OF(new_connections.next, struct new_connection, entry), true);
}

int rank_server_accept(int listening)
{
    int descriptor = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0 && (errno == EMFILE || errno == ENFILE)) {
        if (new_connection_count == 0)
            launcher_fatal(
                "cannot accept a rank's connection (%m); raise the limit on open files (ulimit "
                "-Hn)");
        drop_oldest_connection();
    }
    if (descriptor < 0 || is_trusted(descriptor))
        return descriptor;
    close(descriptor);
    return -1;
}

static void accept_connection(struct event_watch *watch)
{
    int descriptor = rank_server_accept(watch->descriptor);
    if (descriptor < 0)
        return;
    if (new_connection_count >= ranks.count + SPARE_CONNECTIONS)
        drop_oldest_connection();
    struct new_connection *connection = xcalloc(1, sizeof *connection);
    connection->watch = (struct event_watch){.descriptor = descriptor, .ready = hello_arrived};
    connection->timeout.expired = hello_timed_out;
    list_append(&new_connections, &connection->entry);
    new_connection_count++;
    if (receive_hello(connection, false))
        return;
    main_loop_watch(&connection->watch, EPOLLIN);
    event_timer_start(&main_loop, &connection->timeout, (int64_t)HELLO_SECONDS * SECOND);
}

static int listen_as(enum socket_name name)
{
    int descriptor = abstract_socket_bind(name, agent, SOCK_NONBLOCK);
    if (descriptor < 0 || listen(descriptor, INT32_MAX) != 0)
        launcher_fatal("cannot open a socket for the ranks (%m); allow Unix sockets");
    return descriptor;
}

void rank_server_open(void)
{
    if (random_fill(&agent, sizeof agent) != 0)
        launcher_fatal("no random numbers; allow the getrandom system call");
    host_table_writer_open();
    kill_on_close_listen(listen_as(SOCKET_KILL_ON_CLOSE));
    spawned_launchers_listen(listen_as(SOCKET_SPAWNED));
    slot_relay_listen(listen_as(SOCKET_SLOTS));
    listener =
        (struct event_watch){.descriptor = listen_as(SOCKET_AGENT), .ready = accept_connection};
    main_loop_watch(&listener, EPOLLIN);
}
