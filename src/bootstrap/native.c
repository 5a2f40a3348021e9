/* Bootstrap under the native launcher (Weft's mpiexec): the rank talks to the agent of its host. */
#include "base/error.h"
#include "base/hex.h"
#include "bootstrap/address_requests.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/host_table.h"
#include "bootstrap/launcher_protocol.h"
#include "bootstrap/liveness.h"
#include "bootstrap/method.h"
#include "hardware/cpus.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void (*bootstrap_relay_handler)(int rank, const void *bytes, size_t size);
static int first_cpu;

/* In one piece, so that an abort from another thread cannot cut into it. */
static bool try_send(enum launcher_message_type type, int to, const void *body, size_t size)
{
    assert(size <= PUBLISHED_ADDRESS_LIMIT);
    struct {
        struct launcher_header header;
        uint8_t body[PUBLISHED_ADDRESS_LIMIT];
    } message;
    message.header = (struct launcher_header){type, size, this_job.rank, to};
    if (size > 0)
        memcpy(message.body, body, size);
    return bootstrap_send(bootstrap_state.descriptor, &message, sizeof message.header + size);
}

static void send_to_agent(enum launcher_message_type type, int to, const void *body, size_t size)
{
    if (!try_send(type, to, body, size))
        bootstrap_launcher_lost();
}

static void receive(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(bootstrap_state.descriptor, (char *)bytes + done, size - done, 0);
        if (got > 0)
            done += got;
        else if (got == 0 || errno != EINTR)
            bootstrap_launcher_lost();
    }
}

/* Returns the descriptor that comes with the first byte, or -1. */
static int receive_with_descriptor(void *bytes, size_t size)
{
    int descriptor = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t got =
        TEMP_FAILURE_RETRY(recvmsg(bootstrap_state.descriptor, &message, MSG_CMSG_CLOEXEC));
    if (got <= 0)
        bootstrap_launcher_lost();
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof descriptor))
        memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    receive((char *)bytes + got, size - got);
    return descriptor;
}

void bootstrap_relay(int rank, const void *bytes, size_t size)
{
    assert(bootstrap_can_relay());
    send_to_agent(LAUNCHER_MSG_RELAY, rank, bytes, size);
}

void bootstrap_relay_to_all(const void *bytes, size_t size)
{
    assert(bootstrap_can_relay());
    send_to_agent(LAUNCHER_MSG_RELAY_TO_ALL, PARTY_FRONTEND, bytes, size);
}

static void receive_relayed(const struct launcher_header *header)
{
    uint8_t body[BOOTSTRAP_RELAY_LIMIT];
    if (header->size > sizeof body)
        bootstrap_launcher_lost();
    receive(body, header->size);
    if (bootstrap_relay_handler)
        bootstrap_relay_handler(header->from, body, header->size);
}

static void receive_address(const struct launcher_header *header)
{
    uint8_t address[PUBLISHED_ADDRESS_LIMIT];
    if (header->size > sizeof address || header->from < 0)
        bootstrap_launcher_lost();
    receive(address, header->size);
    address_request_answer(header->from, address, header->size, 0);
}

static void receive_exit_events(size_t size)
{
    struct rank_exit_event event;
    for (; size >= sizeof event; size -= sizeof event) {
        receive(&event, sizeof event);
        if (!liveness_record_exit(event.rank, event.died))
            bootstrap_launcher_lost();
        address_request_answer(event.rank, NULL, 0, 0); /* a lost host never answers */
    }
    if (size > 0)
        bootstrap_launcher_lost();
}

static void receive_barrier_passed(size_t size)
{
    uint64_t table_size;
    if (size == sizeof table_size) {
        receive(&table_size, size);
        host_table_map_addresses(table_size);
    } else if (size != 0) {
        bootstrap_launcher_lost();
    }
    bootstrap_state.in_barrier = false;
}

static enum launcher_message_type receive_message(void)
{
    struct launcher_header header;
    receive(&header, sizeof header);
    if (header.type == LAUNCHER_MSG_BARRIER_PASSED)
        receive_barrier_passed(header.size);
    else if (header.type == LAUNCHER_MSG_RELAY)
        receive_relayed(&header);
    else if (header.type == LAUNCHER_MSG_EXIT_EVENTS)
        receive_exit_events(header.size);
    else if (header.type == LAUNCHER_MSG_ADDRESS)
        receive_address(&header);
    else if (header.type != LAUNCHER_MSG_PROFILE_RECORD || header.size != 0)
        bootstrap_launcher_lost();
    return header.type;
}

static int fail_on_answer(void)
{
    return fail(WEFT_ERR_OTHER, "the launcher's answer makes no sense; start the program with the "
                                "mpiexec that belongs to this library");
}

/* Of a rank that the agent could not give the host table. */
static int receive_host_map(size_t size)
{
    if (this_job.host_count == 1 || size != this_job.size * sizeof(int32_t))
        return fail_on_answer();
    if (!(bootstrap_state.host_of = malloc(size)))
        return fail_no_memory("the table of hosts");
    receive(bootstrap_state.host_of, size);
    return 0;
}

static int check_host_map(void)
{
    for (int rank = 0; this_job.host_count > 1 && rank < this_job.size; rank++)
        if (bootstrap_state.host_of[rank] < 0 ||
            bootstrap_state.host_of[rank] >= this_job.host_count)
            return fail_on_answer();
    return 0;
}

static bool is_valid(const struct launcher_welcome *welcome)
{
    return welcome->size > this_job.rank && welcome->size <= JOB_RANK_LIMIT &&
           welcome->host_count >= 1 && welcome->host_count <= welcome->size &&
           welcome->local_rank >= 0 && welcome->local_rank < welcome->local_size &&
           welcome->local_size <= welcome->size;
}

static int receive_welcome(const struct agent_contact *contact, size_t size)
{
    struct launcher_welcome welcome;
    if (size < sizeof welcome)
        return fail_on_answer();
    receive(&welcome, sizeof welcome);
    if (!is_valid(&welcome))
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
    return size > sizeof welcome ? receive_host_map(size - sizeof welcome) : 0;
}

static int start(bool *taken)
{
    struct agent_contact contact;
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

    struct launcher_hello hello = {LAUNCHER_PROTOCOL_VERSION};
    send_to_agent(LAUNCHER_MSG_HELLO, this_job.rank, &hello, sizeof hello);
    struct launcher_header answer;
    int table = receive_with_descriptor(&answer, sizeof answer);
    *taken = answer.type == LAUNCHER_MSG_RANK_TAKEN;
    if (*taken)
        return 0;
    int error = answer.type == LAUNCHER_MSG_WELCOME ? receive_welcome(&contact, answer.size)
                                                    : fail_on_answer();
    if (!error && !bootstrap_state.host_of)
        error = host_table_open(table);
    else if (table >= 0)
        close(table);
    return error ? error : check_host_map();
}

static int barrier_enter(void)
{
    send_to_agent(LAUNCHER_MSG_BARRIER, PARTY_FRONTEND, NULL, 0);
    return 0;
}

static int publish(const void *address, size_t size)
{
    send_to_agent(LAUNCHER_MSG_PUBLISH, this_job.rank, address, size);
    /* Ranks that one process woke tend to share its CPU, where they would spin in turns. Moving
     * them earlier would not last: the kernel places a process anew at exec and at each wake-up. */
    cpus_migrate_to(first_cpu);
    return 0;
}

static bool poll_agent(void)
{
    bool any = false;
    for (; bootstrap_readable(bootstrap_state.descriptor); any = true)
        receive_message();
    return any;
}

static int lookup(int rank, uint8_t address[PUBLISHED_ADDRESS_LIMIT], size_t *size, bool *found)
{
    /* The table also has the addresses of the dead, and it comes with the barrier's end. */
    if (this_job.fault_tolerant || bootstrap_state.in_barrier)
        poll_agent();
    if (liveness_of(rank) != LIVENESS_ALIVE)
        return fail(WEFT_ERR_PROC_FAILED, "rank %d has ended", rank);
    if ((*found = host_table_find_address(rank, address, size)))
        return 0;
    TRY(address_request_check(rank, address, size, found));
    if (address_request_next() >= 0)
        send_to_agent(LAUNCHER_MSG_FETCH, rank, NULL, 0);
    return 0;
}

static void set_finalized(bool finalized)
{
    if (finalized)
        host_table_unmap_addresses(); /* by a later session, other programs may be those ranks */
    send_to_agent(LAUNCHER_MSG_FINALIZED, this_job.rank, &(int32_t){finalized}, sizeof(int32_t));
}

void native_send_check_report(uint64_t key, const char *text)
{
    struct {
        uint64_t key;
        char text[BOOTSTRAP_CHECK_REPORT_LIMIT];
    } report = {.key = key};
    size_t length = strnlen(text, sizeof report.text);
    memcpy(report.text, text, length);
    send_to_agent(LAUNCHER_MSG_CHECK_REPORT, PARTY_FRONTEND, &report, sizeof key + length);
}

void native_send_warning(const char *topic, const char *text)
{
    char body[1024];
    int size = snprintf(body, sizeof body, "%.100s%c%.900s", topic, 0, text);
    send_to_agent(LAUNCHER_MSG_WARNING, PARTY_FRONTEND, body, (size_t)size);
}

/* The agent can open the descriptor only while this process lives, so wait until it has. */
void native_share_profile(int descriptor)
{
    send_to_agent(LAUNCHER_MSG_PROFILE_RECORD, this_job.rank, &(int32_t){descriptor},
                  sizeof(int32_t));
    while (receive_message() != LAUNCHER_MSG_PROFILE_RECORD)
        continue;
}

void liveness_report_unreachable(int rank)
{
    if (this_job.fault_tolerant && rank < this_job.size && liveness_of(rank) == LIVENESS_ALIVE)
        send_to_agent(LAUNCHER_MSG_UNREACHABLE, PARTY_FRONTEND, &(int32_t){rank}, sizeof(int32_t));
}

/* Not through try_send, whose buffer may not fit on a stack for signals. */
void bootstrap_send_crash_report(const char *text, size_t size)
{
    assert(bootstrap_can_relay() && size <= PUBLISHED_ADDRESS_LIMIT);
    struct launcher_header header = {LAUNCHER_MSG_CRASH_REPORT, size, this_job.rank,
                                     PARTY_FRONTEND};
    struct iovec parts[] = {{&header, sizeof header}, {(char *)text, size}};
    sendmsg(bootstrap_state.descriptor,
            &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, MSG_NOSIGNAL);
}

void native_send_deadlock(void)
{
    try_send(LAUNCHER_MSG_DEADLOCK, PARTY_FRONTEND, NULL, 0);
}

static void abort_job(int status)
{
    try_send(LAUNCHER_MSG_ABORT, PARTY_FRONTEND, &(int32_t){status}, sizeof(int32_t));
}

const struct bootstrap_method bootstrap_native = {
    start, publish, lookup, barrier_enter, poll_agent, set_finalized, abort_job};
