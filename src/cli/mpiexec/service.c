#include "cli/mpiexec/service.h"

#include "boot/boot.h"
#include "cli/mpiexec/binding.h"
#include "cli/mpiexec/job.h"
#include "cli/mpiexec/losses.h"
#include "cli/mpiexec/ranks.h"
#include "cli/mpiexec/route.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Callers beyond one for each rank displace the oldest. */
enum { SPARE_CALLERS = 16, HELLO_SECONDS = 30 };

/* A connection that has yet to say hello. */
struct caller {
    struct watch watch;
    struct timer patience;
    struct list link;
};

static uint64_t agent;
static struct watch listener;
static struct list callers = LIST_EMPTY(callers);
static int caller_count;

struct contact service_contact(int rank)
{
    return (struct contact){agent, job.options.id, job.options.secret, rank};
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
    case MESSAGE_FINDING:
        rank_drain_output(rank);
        return message->to == PARTY_LAUNCHER && route(message);
    case MESSAGE_BARRIER:
    case MESSAGE_UNREACHABLE:
        return message->to == PARTY_LAUNCHER && route(message);
    case MESSAGE_FETCH:
    case MESSAGE_RELAY:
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
    if (never_will && job.options.fault_tolerant)
        route_send(MESSAGE_UNREACHABLE, asker, PARTY_LAUNCHER, &rank->number, sizeof rank->number);
    else if (never_will)
        report_failure(EXIT_FAILURE,
                       "rank %d on %s exited without starting MPI, while rank %d waits for it; "
                       "every member of a new communicator must begin a session",
                       rank->number, job_host_name_of(rank->number), asker);
    route_send(MESSAGE_CARD, rank->number, asker, rank->card.memory, rank->card.size);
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
    return true;
}

void service_broadcast(const struct message *message)
{
    for (int i = 0; i < ranks.count; i++)
        link_send(&ranks.items[i].link, message);
}

/* Ranks count only the hosts that have some, which the launcher's need not. */
static int first_host_with_ranks(void)
{
    for (int rank = 0; rank < job.options.size; rank++)
        if (job.host_of[rank] == 0)
            return 0;
    return 1;
}

static void welcome(struct rank *rank, int descriptor)
{
    int local_rank = (int)(rank - ranks.items), first_host = first_host_with_ranks();
    struct welcome welcome = {.size = job.options.size,
                              .application = job_application_of(rank->number),
                              .universe_size = job.options.universe_size,
                              .host_count = job.hosts.count - first_host,
                              .local_rank = local_rank,
                              .local_size = ranks.count,
                              .crowded = binding_is_crowded(),
                              .fault_tolerant = job.options.fault_tolerant,
                              .first_cpu = binding_first_cpu(local_rank),
                              .process_group = rank->process};
    struct buffer body = {0};
    buffer_append(&body, &welcome, sizeof welcome);
    for (int other = 0; welcome.host_count > 1 && other < job.options.size; other++)
        buffer_append(&body, &(int32_t){job.host_of[other] - first_host}, sizeof(int32_t));

    rank->phase = PHASE_ACTIVE;
    rank->link =
        (struct link){.received = rank_spoke, .lost = rank_left, .message_limit = BOOT_CARD_LIMIT};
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

static struct rank *authenticate(const struct greeting *greeting)
{
    struct contact contact = service_contact(greeting->envelope.from);
    struct proof expected = contact_proof(&contact);
    if (greeting->envelope.type != MESSAGE_HELLO ||
        greeting->envelope.size != sizeof greeting->hello ||
        !proof_equal(&greeting->hello.proof, &expected))
        return NULL;
    return ranks_find(greeting->envelope.from);
}

/* True if the connection has become a rank's. */
static bool answer(int descriptor, const struct greeting *greeting)
{
    struct rank *rank = authenticate(greeting);
    if (!rank)
        return false;
    if (greeting->hello.version != PROTOCOL_VERSION) {
        report_failure(EXIT_FAILURE,
                       "rank %d on %s uses the library of another version of Weft; start it with "
                       "that version's mpiexec",
                       rank->number, job_host_name_of(rank->number));
        return false;
    }
    link_drain(&rank->link); /* its last holder may have gone just now */
    bool given_up = rank->reported && job.options.fault_tolerant;
    if (!rank->link.open && rank->phase != PHASE_ACTIVE && !given_up) {
        welcome(rank, descriptor);
        return true;
    }
    struct envelope taken = {MESSAGE_TAKEN, 0, PARTY_LAUNCHER, rank->number};
    if (rank->link.open)
        send(descriptor, &taken, sizeof taken, 0);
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
    timer_stop(&caller->patience);
    list_remove(&caller->link);
    caller_count--;
    free(caller);
    if (got != sizeof greeting || !answer(descriptor, &greeting))
        close(descriptor);
    return true;
}

static void caller_spoke(struct watch *watch)
{
    hear(CONTAINER_OF(watch, struct caller, watch), false);
}

static void caller_stalled(struct timer *timer)
{
    hear(CONTAINER_OF(timer, struct caller, patience), true);
}

/* The ranks of root may change their user. */
static bool is_own_user(int descriptor)
{
    return contact_peer(descriptor).uid == geteuid() || geteuid() == 0;
}

static void accept_caller(struct watch *watch)
{
    int descriptor = accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool exhausted = descriptor < 0 && (errno == EMFILE || errno == ENFILE);
    if (exhausted && caller_count == 0)
        die("cannot accept a rank's connection (%m); raise the limit on open files (ulimit -Hn)");
    if (descriptor >= 0 && !is_own_user(descriptor)) {
        close(descriptor);
        return;
    }
    if (exhausted || caller_count >= ranks.count + SPARE_CALLERS)
        hear(CONTAINER_OF(callers.next, struct caller, link), true);
    if (descriptor < 0)
        return;
    struct caller *caller = allocate(1, sizeof *caller);
    caller->watch = (struct watch){.descriptor = descriptor, .ready = caller_spoke};
    caller->patience.expired = caller_stalled;
    list_append(&callers, &caller->link);
    caller_count++;
    if (hear(caller, false))
        return;
    watch_for(&caller->watch, POLLIN);
    timer_start(&caller->patience, (int64_t)HELLO_SECONDS * SECOND);
}

static int listen_as(enum socket_name name)
{
    int descriptor = contact_claim(name, agent, SOCK_NONBLOCK);
    if (descriptor < 0 || listen(descriptor, INT32_MAX) != 0)
        die("cannot open a socket for the ranks (%m); allow Unix sockets");
    return descriptor;
}

void service_open(void)
{
    if (random_fill(&agent, sizeof agent) != 0)
        die("no random numbers; allow the getrandom system call");
    listen_as(SOCKET_TETHER); /* open until this process ends */
    listener = (struct watch){.descriptor = listen_as(SOCKET_AGENT), .ready = accept_caller};
    watch_for(&listener, POLLIN);
}
