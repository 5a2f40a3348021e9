#include "launcher/agent/rank_server.h"

#include "bootstrap/bootstrap.h"
#include "launcher/agent/binding.h"
#include "launcher/agent/descendants.h"
#include "launcher/agent/kill_on_close.h"
#include "launcher/agent/pmi_server.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/spawned_launchers.h"
#include "launcher/common/job.h"
#include "launcher/frontend/deadlock_notices.h"
#include "launcher/frontend/failure_detector.h"
#include "launcher/tree/route.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Callers beyond one for each rank displace the oldest. */
enum { SPARE_CALLERS = 16, HELLO_SECONDS = 30 };

/* A connection that has yet to say hello. */
struct caller {
    struct event_watch watch;
    struct event_timer patience;
    struct list link;
};

static uint64_t agent;
static struct event_watch listener;
static struct list callers = LIST_EMPTY(callers);
static int caller_count;

struct contact service_contact(int rank)
{
    return (struct contact){agent, rank};
}

static bool rank_spoke(struct link *link, const struct message *message)
{
    struct rank *rank = CONTAINER_OF(link, struct rank, link);
    int32_t finalized;
    if (message->from != rank->number)
        return false;
    switch (message->type) {
    case MESSAGE_PUBLISH:
        buffer_clear(&rank->card);
        buffer_append(&rank->card, message->body, message->size);
        return true;
    case MESSAGE_FINALIZED:
        if (!message_read(message, &finalized, sizeof finalized))
            return false;
        rank->phase = finalized ? PHASE_FINALIZED : PHASE_ACTIVE;
        return true;
    case MESSAGE_ABORT:
    case MESSAGE_DEADLOCK:
    case MESSAGE_FINDING:
        rank_drain_output(rank);
        return message->to == PARTY_LAUNCHER && route(message);
    case MESSAGE_BARRIER:
    case MESSAGE_UNREACHABLE:
        return message->to == PARTY_LAUNCHER && route(message);
    case MESSAGE_RELAY:
        return message->to >= PARTY_LAUNCHER && route(message);
    case MESSAGE_FETCH:
        return message->to >= 0 && route(message);
    default:
        return false;
    }
}

static void rank_left(struct link *link)
{
    struct rank *rank = CONTAINER_OF(link, struct rank, link);
    if (rank->phase == PHASE_ACTIVE)
        rank_vanished(rank);
}

/* Whoever gets an empty card asks again until there is one. */
static void send_card(const struct rank *rank, int asker)
{
    bool never_will = rank->reported && rank->phase == PHASE_OUTSIDE;
    if (rank->pmi.in_use || (rank->pmi.was_used && !rank->program))
        report_failure(EXIT_FAILURE,
                       "rank %d on %s has an MPI of its own, which rank %d on Weft cannot talk to; "
                       "link all programs of a job to a shared libmpi",
                       rank->number, job_host_name_of(rank->number), asker);
    else if (never_will && job.options.fault_tolerant)
        route_send(MESSAGE_UNREACHABLE, asker, PARTY_LAUNCHER, &rank->number, sizeof rank->number);
    else if (never_will)
        report_failure(EXIT_FAILURE,
                       "rank %d on %s exited without starting MPI, while rank %d waits for it; "
                       "every member of a new communicator must begin a session",
                       rank->number, job_host_name_of(rank->number), asker);
    route_send(MESSAGE_ADDRESS, rank->number, asker, rank->card.memory, rank->card.size);
}

bool service_deliver(const struct message *message)
{
    struct rank *rank = ranks_find(message->to);
    if (!rank)
        return false;
    if (message->type == MESSAGE_FETCH)
        send_card(rank, message->from);
    else
        link_send(&rank->link, message);
    if (message->type == MESSAGE_RELAY && rank->phase == PHASE_FINALIZED)
        notices_tell_outside(message);
    return true;
}

void service_broadcast(const struct message *message)
{
    for (struct rank *rank = ranks.items; rank < ranks.items + ranks.count; rank++) {
        link_send(&rank->link, message);
        if (message->type == MESSAGE_BARRIER_PASSED)
            pmi_server_pass_barrier(rank);
    }
}

static void welcome(struct rank *rank, int descriptor)
{
    int local_rank = (int)(rank - ranks.items), first_host = job_first_host_with_ranks();
    struct welcome welcome = {.job = job.options.id,
                              .secret = job.options.secret,
                              .size = job.options.size,
                              .application = job_application_of(rank->number),
                              .universe_size = job.options.universe_size,
                              .host_count = job.hosts.count - first_host,
                              .local_rank = local_rank,
                              .local_size = ranks.count,
                              .oversubscribed = binding_is_crowded(),
                              .fault_tolerant = job.options.fault_tolerant,
                              .first_cpu = binding_first_cpu(local_rank),
                              .process_group = rank->process};
    struct buffer body = {0};
    buffer_append(&body, &welcome, sizeof welcome);
    for (int other = 0; welcome.host_count > 1 && other < job.options.size; other++)
        buffer_append(&body, &(int32_t){job.host_of[other] - first_host}, sizeof(int32_t));

    rank->phase = PHASE_ACTIVE;
    rank->program = socket_peer_credentials(descriptor).pid;
    rank->link = (struct link){
        .received = rank_spoke, .lost = rank_left, .message_limit = PUBLISHED_ADDRESS_LIMIT};
    link_open(&rank->link, descriptor, descriptor);
    link_send(&rank->link, &(struct message){MESSAGE_WELCOME, PARTY_LAUNCHER, rank->number,
                                             body.memory, body.size});
    buffer_clear(&body);
    losses_recount(&rank->link);
}

/* A hello is sent in one piece, and so arrives in one. */
struct greeting {
    struct envelope envelope;
    struct hello hello;
};

static struct rank *find_greeter(const struct greeting *greeting)
{
    bool sound = greeting->envelope.type == MESSAGE_HELLO &&
                 greeting->envelope.size == sizeof greeting->hello;
    return sound ? ranks_find(greeting->envelope.from) : NULL;
}

/* A program may have gone just now, or have left its connection open in a forked child. */
static void notice_departure(struct rank *rank)
{
    struct relative holder;
    link_drain(&rank->link);
    if (rank->link.open && !family_look_up(rank->program, &holder)) {
        link_drain(&rank->link);
        link_close(&rank->link);
        rank_left(&rank->link);
    }
}

/* Without a wrapper, even an orphan can only have come from the MPI program. */
static bool is_child_of_program(const struct rank *rank, pid_t process)
{
    return rank->program == rank->group || family_descends(process, rank->program);
}

/* True if the connection has become a rank's. */
static bool answer(int descriptor, const struct greeting *greeting)
{
    struct rank *rank = find_greeter(greeting);
    if (!rank)
        return false;
    if (greeting->hello.version != PROTOCOL_VERSION) {
        report_failure(EXIT_FAILURE,
                       "rank %d on %s uses the library of another version of Weft; start it with "
                       "that version's mpiexec",
                       rank->number, job_host_name_of(rank->number));
        return false;
    }
    notice_departure(rank);
    bool given_up = rank->reported && job.options.fault_tolerant;
    if (!rank->link.open && rank->phase != PHASE_ACTIVE && !given_up) {
        welcome(rank, descriptor);
        return true;
    }
    struct envelope taken = {MESSAGE_TAKEN, 0, PARTY_LAUNCHER, rank->number};
    if (rank->link.open && is_child_of_program(rank, socket_peer_credentials(descriptor).pid))
        send(descriptor, &taken, sizeof taken, 0);
    else if (rank->link.open || rank->pmi.in_use)
        rank_refuse_second_program(rank);
    return false;
}

/* False if there is nothing to hear yet. Otherwise the caller is gone. */
static bool hear(struct caller *caller, bool last_chance)
{
    struct greeting greeting;
    int descriptor = caller->watch.descriptor;
    ssize_t got = recv(descriptor, &greeting, sizeof greeting, 0);
    if (got < 0 && errno == EAGAIN && !last_chance)
        return false;
    watch_for(&caller->watch, 0);
    event_timer_stop(&main_loop, &caller->patience);
    list_remove(&caller->link);
    caller_count--;
    free(caller);
    if (got != sizeof greeting || !answer(descriptor, &greeting))
        close(descriptor);
    return true;
}

static void caller_spoke(struct event_watch *watch)
{
    hear(CONTAINER_OF(watch, struct caller, watch), false);
}

static void caller_stalled(struct event_timer *timer)
{
    hear(CONTAINER_OF(timer, struct caller, patience), true);
}

/* The ranks of root may change their user. */
static bool is_trusted(int descriptor)
{
    struct ucred peer = socket_peer_credentials(descriptor);
    return peer.uid == geteuid() || (geteuid() == 0 && family_descends(peer.pid, getpid()));
}

static void drop_oldest_caller(void)
{
    hear(CONTAINER_OF(callers.next, struct caller, link), true);
}

int service_accept(int listening)
{
    int descriptor = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0 && (errno == EMFILE || errno == ENFILE)) {
        if (caller_count == 0)
            die("cannot accept a rank's connection (%m); raise the limit on open files (ulimit "
                "-Hn)");
        drop_oldest_caller();
    }
    if (descriptor < 0 || is_trusted(descriptor))
        return descriptor;
    close(descriptor);
    return -1;
}

static void accept_caller(struct event_watch *watch)
{
    int descriptor = service_accept(watch->descriptor);
    if (descriptor < 0)
        return;
    if (caller_count >= ranks.count + SPARE_CALLERS)
        drop_oldest_caller();
    struct caller *caller = allocate(1, sizeof *caller);
    caller->watch = (struct event_watch){.descriptor = descriptor, .ready = caller_spoke};
    caller->patience.expired = caller_stalled;
    list_append(&callers, &caller->link);
    caller_count++;
    if (hear(caller, false))
        return;
    watch_for(&caller->watch, EPOLLIN);
    event_timer_start(&main_loop, &caller->patience, (int64_t)HELLO_SECONDS * SECOND);
}

static int listen_as(enum socket_name name)
{
    int descriptor = abstract_socket_bind(name, agent, SOCK_NONBLOCK);
    if (descriptor < 0 || listen(descriptor, INT32_MAX) != 0)
        die("cannot open a socket for the ranks (%m); allow Unix sockets");
    return descriptor;
}

void service_open(void)
{
    if (random_fill(&agent, sizeof agent) != 0)
        die("no random numbers; allow the getrandom system call");
    tethers_open(listen_as(SOCKET_KILL_ON_CLOSE));
    offspring_listen(listen_as(SOCKET_OFFSPRING));
    listener = (struct event_watch){.descriptor = listen_as(SOCKET_AGENT), .ready = accept_caller};
    watch_for(&listener, EPOLLIN);
}
