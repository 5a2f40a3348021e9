/* A rank of Weft's own launcher, which talks to the agent of its host. */
#include "base/error.h"
#include "base/hex.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/launcher_protocol.h"
#include "bootstrap/liveness.h"
#include "bootstrap/method.h"
#include "hardware/cpus.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void (*bootstrap_take_relayed)(int rank, const void *bytes, size_t size);
static int first_cpu;

/* In one piece, so that an abort from another thread cannot cut into it. */
static bool try_to_tell(enum message_type type, int to, const void *body, size_t size)
{
    struct {
        struct envelope envelope;
        uint8_t body[PUBLISHED_ADDRESS_LIMIT];
    } message;
    message.envelope = (struct envelope){type, size, this_job.rank, to};
    if (size > 0)
        memcpy(message.body, body, size);
    return bootstrap_send(bootstrap_state.descriptor, &message, sizeof message.envelope + size);
}

static void tell(enum message_type type, int to, const void *body, size_t size)
{
    if (!try_to_tell(type, to, body, size))
        bootstrap_orphaned();
}

static void receive(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(bootstrap_state.descriptor, (char *)bytes + done, size - done, 0);
        if (got > 0)
            done += got;
        else if (got == 0 || errno != EINTR)
            bootstrap_orphaned();
    }
}

void bootstrap_relay(int rank, const void *bytes, size_t size)
{
    tell(MESSAGE_RELAY, rank, bytes, size);
}

static void take_relayed(const struct envelope *envelope)
{
    uint8_t body[BOOTSTRAP_RELAY_LIMIT];
    if (envelope->size > sizeof body)
        bootstrap_orphaned();
    receive(body, envelope->size);
    if (bootstrap_take_relayed)
        bootstrap_take_relayed(envelope->from, body, envelope->size);
}

static void take_departures(size_t size)
{
    struct departure departure;
    for (; size >= sizeof departure; size -= sizeof departure) {
        receive(&departure, sizeof departure);
        if (!liveness_note(departure.rank, departure.died))
            bootstrap_orphaned();
    }
    if (size > 0)
        bootstrap_orphaned();
}

/* Acts on a message that is not the answer to a question, or comes too late to be. */
static void take_news(const struct envelope *envelope)
{
    uint8_t card[PUBLISHED_ADDRESS_LIMIT];
    if (envelope->type == MESSAGE_BARRIER_PASSED && envelope->size == 0)
        bootstrap_state.in_barrier = false;
    else if (envelope->type == MESSAGE_RELAY)
        take_relayed(envelope);
    else if (envelope->type == MESSAGE_DEPARTURES)
        take_departures(envelope->size);
    else if (envelope->type == MESSAGE_ADDRESS && envelope->size <= sizeof card &&
             liveness_of(envelope->from) != LIVENESS_ALIVE)
        receive(card, envelope->size);
    else
        bootstrap_orphaned();
}

static void await_news(void)
{
    struct envelope envelope;
    receive(&envelope, sizeof envelope);
    take_news(&envelope);
}

/* Gives the size of the card, which is next to be received. A lost host never answers. */
static int await_card(int rank, size_t *size)
{
    while (liveness_of(rank) == LIVENESS_ALIVE) {
        struct envelope envelope;
        receive(&envelope, sizeof envelope);
        *size = envelope.size;
        if (envelope.type == MESSAGE_ADDRESS && envelope.from == rank)
            return 0;
        take_news(&envelope);
    }
    return fail(WEFT_ERR_PROC_FAILED, "rank %d has ended", rank);
}

static int fail_on_answer(void)
{
    return fail(WEFT_ERR_OTHER, "the launcher's answer makes no sense; start the program with the "
                                "mpiexec that belongs to this library");
}

static int receive_hosts(size_t size)
{
    if (size != (this_job.host_count > 1 ? this_job.size * sizeof(int32_t) : 0))
        return fail_on_answer();
    if (size == 0)
        return 0;
    if (!(bootstrap_state.host_of = malloc(size)))
        return fail_no_memory("the table of hosts");
    receive(bootstrap_state.host_of, size);
    for (int rank = 0; rank < this_job.size; rank++)
        if (bootstrap_state.host_of[rank] < 0 ||
            bootstrap_state.host_of[rank] >= this_job.host_count)
            return fail_on_answer();
    return 0;
}

static bool is_sound(const struct welcome *welcome)
{
    return welcome->size > this_job.rank && welcome->size <= PROTOCOL_RANK_LIMIT &&
           welcome->host_count >= 1 && welcome->host_count <= welcome->size &&
           welcome->local_rank >= 0 && welcome->local_rank < welcome->local_size &&
           welcome->local_size <= welcome->size;
}

static int receive_welcome(const struct contact *contact, size_t size)
{
    struct welcome welcome;
    if (size < sizeof welcome)
        return fail_on_answer();
    receive(&welcome, sizeof welcome);
    if (!is_sound(&welcome))
        return fail_on_answer();
    this_job.id = welcome.job;
    this_job.secret = welcome.secret;
    this_job.size = welcome.size;
    this_job.application = welcome.application;
    this_job.universe_size = welcome.universe_size;
    this_job.host_count = welcome.host_count;
    this_job.local_rank = welcome.local_rank;
    this_job.local_size = welcome.local_size;
    this_job.oversubscribed = welcome.oversubscribed;
    this_job.fault_tolerant = welcome.fault_tolerant;
    if (this_job.fault_tolerant)
        TRY(liveness_table_create());
    first_cpu = welcome.first_cpu;
    /* A wrapper such as timeout(1) has moved this process out of the agent's reach. */
    if (getpgrp() != welcome.process_group)
        kill_on_close_connect(contact->agent, getpid());
    return receive_hosts(size - sizeof welcome);
}

static int start(bool *taken)
{
    struct contact contact;
    const char *text = getenv(CONTACT_VARIABLE);
    if (!text || !hex_decode(&contact, sizeof contact, text))
        return fail(WEFT_ERR_OTHER, "the variable " CONTACT_VARIABLE " is damaged; leave it as "
                                    "mpiexec set it, or unset it to run as a job of one");
    this_job = (struct this_job){.rank = (int)contact.rank};
    bootstrap_state.descriptor = abstract_socket_connect(SOCKET_AGENT, contact.agent, 0);
    if (bootstrap_state.descriptor < 0)
        return fail(WEFT_ERR_OTHER,
                    "cannot reach the mpiexec that started rank %d (%m); keep ranks in its network "
                    "namespace, or unset " CONTACT_VARIABLE " to run as a job of one",
                    this_job.rank);
    /* Anybody can take the socket's name once the agent has gone. */
    uid_t owner = socket_peer_credentials(bootstrap_state.descriptor).uid;
    if (owner != geteuid() && owner != 0)
        return fail(WEFT_ERR_OTHER,
                    "the mpiexec of rank %d belongs to another user; run both as the same user",
                    this_job.rank);

    struct hello hello = {PROTOCOL_VERSION};
    tell(MESSAGE_HELLO, this_job.rank, &hello, sizeof hello);
    struct envelope answer;
    receive(&answer, sizeof answer);
    *taken = answer.type == MESSAGE_TAKEN;
    if (*taken)
        return 0;
    return answer.type == MESSAGE_WELCOME ? receive_welcome(&contact, answer.size)
                                          : fail_on_answer();
}

static int barrier_enter(void)
{
    tell(MESSAGE_BARRIER, PARTY_LAUNCHER, NULL, 0);
    return 0;
}

static int publish(const void *card, size_t size)
{
    tell(MESSAGE_PUBLISH, this_job.rank, card, size);
    if (this_job.all_published)
        TRY(bootstrap_barrier_enter());
    while (bootstrap_state.in_barrier)
        await_news();
    /* Ranks that one process woke tend to share its CPU, where they would spin in turns. Moving
     * them earlier would not last: the kernel places a process anew at exec and at each wake-up. */
    cpus_hop_to(first_cpu);
    return 0;
}

static int fetch(int rank, uint8_t card[PUBLISHED_ADDRESS_LIMIT], size_t *size)
{
    if (liveness_of(rank) == LIVENESS_ALIVE)
        tell(MESSAGE_FETCH, rank, NULL, 0);
    TRY(await_card(rank, size));
    if (*size > PUBLISHED_ADDRESS_LIMIT)
        return fail_on_answer();
    receive(card, *size);
    return 0;
}

static bool poll_agent(void)
{
    bool any = false;
    for (; bootstrap_readable(bootstrap_state.descriptor); any = true)
        await_news();
    return any;
}

static void set_finalized(bool finalized)
{
    tell(MESSAGE_FINALIZED, this_job.rank, &(int32_t){finalized}, sizeof(int32_t));
}

void own_tell_finding(uint64_t key, const char *text)
{
    struct {
        uint64_t key;
        char text[BOOTSTRAP_FINDING_LIMIT];
    } finding = {.key = key};
    size_t length = strnlen(text, sizeof finding.text);
    memcpy(finding.text, text, length);
    tell(MESSAGE_FINDING, PARTY_LAUNCHER, &finding, sizeof key + length);
}

void liveness_report_unreachable(int rank)
{
    if (this_job.fault_tolerant && rank < this_job.size && liveness_of(rank) == LIVENESS_ALIVE)
        tell(MESSAGE_UNREACHABLE, PARTY_LAUNCHER, &(int32_t){rank}, sizeof(int32_t));
}

void own_tell_deadlock(void)
{
    try_to_tell(MESSAGE_DEADLOCK, PARTY_LAUNCHER, NULL, 0);
}

static void abort_job(int status)
{
    try_to_tell(MESSAGE_ABORT, PARTY_LAUNCHER, &(int32_t){status}, sizeof(int32_t));
}

const struct bootstrap_method bootstrap_own = {start,      publish,       fetch,    barrier_enter,
                                               poll_agent, set_finalized, abort_job};
