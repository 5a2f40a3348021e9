/* Greeting a peer, hearing its answers, and parting from it. */
#include "base/clock.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Their descriptors are half of the usual limit on open files. */
    UNREAD_GREETINGS_PER_HOST = 256,
    RETRY_PAUSE = 10 * MILLISECOND,
    REFUSAL_LIMIT = 2000,
};

static struct list contacts = LIST_EMPTY(contacts);

static struct shm_endpoint *endpoint_at(const struct list *link)
{
    return CONTAINER_OF(link, struct shm_endpoint, contact.link);
}

static bool has_files_in_flight(struct shm_endpoint *endpoint)
{
    struct shm_contact *contact = &endpoint->contact;
    contact->in_flight = contact->in_flight && !contact->gone &&
                         !atomic_load_explicit(&endpoint->out->opened, memory_order_relaxed);
    return contact->in_flight;
}

static bool peer_needs_us(const struct shm_endpoint *endpoint)
{
    return !endpoint->contact.gone && (!endpoint->greeted || endpoint->contact.bare);
}

static void update_hold(struct shm_endpoint *endpoint)
{
    bool needed = peer_needs_us(endpoint);
    if (needed != endpoint->contact.holding)
        shm.host->hold(needed);
    endpoint->contact.holding = needed;
}

static void note_exit(struct shm_endpoint *endpoint)
{
    endpoint->contact.gone = true;
    contact_close(&endpoint->contact.outgoing);
    endpoint_fail(endpoint, "it has exited");
}

/* Other jobs may run on the host's other CPUs, so those get their shares too. */
static bool may_send_files(void)
{
    static long allowance;
    long unread = 0;
    LIST_FOR_EACH (link, &contacts)
        unread += has_files_in_flight(endpoint_at(link));
    if (unread > 0 && allowance == 0)
        allowance = MAX(1, UNREAD_GREETINGS_PER_HOST /
                               MAX(shm.host->local_size, sysconf(_SC_NPROCESSORS_ONLN)));
    return unread == 0 || unread < allowance;
}

static bool has_pipe_doorbell(void)
{
    return shm.pipe_doorbell[0] >= 0 || (pipe2(shm.pipe_doorbell, O_NONBLOCK | O_CLOEXEC) == 0 &&
                                         contact_watch(shm.pipe_doorbell[0]));
}

static bool leave_greeting(struct shm_endpoint *endpoint, int connection)
{
    pid_t pid;
    struct shm_contact *contact = &endpoint->contact;
    struct sockaddr_un name = contact_socket_name(endpoint->socket_id);
    if (connect(connection, (struct sockaddr *)&name, sizeof name) != 0 ||
        !greeting_check_user(connection, &pid))
        return false;
    if (may_send_files()) {
        contact->in_flight = greeting_send(connection, &contact->greeting);
        if (contact->in_flight || errno != ETOOMANYREFS)
            return contact->in_flight;
    }
    contact->bare = has_pipe_doorbell() && greeting_send_bare(connection, &contact->greeting);
    return contact->bare;
}

/* Tells the peer that a greeting waits for it. We can once we have its mailbox. */
void caller_knock(struct shm_endpoint *endpoint)
{
    if (endpoint->greeted && endpoint->mailbox)
        atomic_fetch_add(&endpoint->mailbox->greetings, 1);
}

static void note_greeting_error(struct shm_endpoint *endpoint)
{
    if (errno == EAGAIN || errno == ETOOMANYREFS || errno == EINTR)
        shm.needs_care = true;
    else if (errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE)
        note_exit(endpoint);
    else
        shm_give_up("connect to a rank of this host");
}

static void greet(struct shm_endpoint *endpoint)
{
    struct shm_contact *contact = &endpoint->contact;
    int connection = contact_socket();
    if (connection < 0 || !leave_greeting(endpoint, connection)) {
        note_greeting_error(endpoint);
        close(connection);
        return;
    }
    endpoint->greeted = true;
    caller_knock(endpoint);
    if (!contact->bare && !is_of_another_job(&endpoint->name)) {
        close(connection);
        return;
    }
    contact->outgoing = connection;
    if (!contact_watch(connection))
        shm_give_up("wait for a rank of this host");
}

void caller_start(struct shm_endpoint *endpoint)
{
    list_append(&contacts, &endpoint->contact.link);
    greeting_compose(endpoint, &endpoint->contact.greeting);
    greet(endpoint);
    update_hold(endpoint);
}

/* The peer polls until it has them, so they are not in flight for long. A hang-up is heard. */
static void send_files(struct shm_endpoint *endpoint)
{
    struct shm_contact *contact = &endpoint->contact;
    contact->files_owed = !greeting_send(contact->outgoing, &contact->greeting) && errno != EPIPE &&
                          errno != ECONNRESET;
    if (contact->files_owed)
        note_greeting_error(endpoint);
}

static void note_refusal(struct shm_endpoint *endpoint)
{
    struct shm_contact *contact = &endpoint->contact;
    contact_close(&contact->outgoing);
    endpoint->greeted = contact->in_flight = false;
    contact->retry_at = clock_now() + RETRY_PAUSE;
    shm.needs_care = true;
    contact->gone = contact->disconnected || ++contact->refusals == REFUSAL_LIMIT;
    if (contact->gone)
        endpoint_fail(endpoint, "it does not know this process, or has given it up");
}

static void take_answers(struct shm_endpoint *endpoint)
{
    struct shm_contact *contact = &endpoint->contact;
    while (contact->outgoing >= 0) {
        uint8_t answer = 0;
        ssize_t size = recv(contact->outgoing, &answer, 1, 0);
        if (size < 0 && errno == EAGAIN)
            break;
        contact->bare = answer == SHM_SEND_FILES;
        contact->files_owed = false;
        if (answer == SHM_SEND_FILES)
            send_files(endpoint);
        else if (!is_of_another_job(&endpoint->name))
            contact_close(&contact->outgoing);
        else if (answer == SHM_REFUSED)
            note_refusal(endpoint);
        else if (answer == SHM_GOODBYE)
            contact->said_goodbye = true;
        else if (answer != SHM_WELCOME)
            note_exit(endpoint);
    }
}

static void forget(struct shm_endpoint *endpoint)
{
    struct shm_contact *contact = &endpoint->contact;
    contact->gone = true;
    update_hold(endpoint);
    contact_close(&contact->outgoing);
    contact_close(&contact->incoming);
    list_remove(&contact->link);
    endpoint_free(endpoint);
}

/* May free the endpoint. It waits for the peer's greeting, lest its successor get that. */
static void settle(struct shm_endpoint *endpoint)
{
    const struct shm_contact *contact = &endpoint->contact;
    update_hold(endpoint);
    if (contact->disconnected && (contact->gone || !endpoint->greeted ||
                                  (contact->said_goodbye && contact->incoming >= 0))) {
        endpoint_release_memory(endpoint);
        forget(endpoint);
    }
}

bool caller_hear(int descriptor)
{
    LIST_FOR_EACH (link, &contacts) {
        struct shm_endpoint *endpoint = endpoint_at(link);
        if (descriptor != endpoint->contact.outgoing)
            continue;
        take_answers(endpoint);
        settle(endpoint);
        return true;
    }
    return false;
}

bool callers_retry(void)
{
    bool happened = false;
    LIST_FOR_EACH_SAFE (link, &contacts) {
        struct shm_endpoint *endpoint = endpoint_at(link);
        if (!peer_needs_us(endpoint))
            continue;
        if (endpoint->contact.files_owed) {
            send_files(endpoint);
        } else if (!endpoint->greeted && clock_now() < endpoint->contact.retry_at) {
            shm.needs_care = true;
        } else if (!endpoint->greeted) {
            greet(endpoint);
            happened |= endpoint->greeted;
        }
        settle(endpoint);
    }
    return happened;
}

bool callers_flush(void)
{
    LIST_FOR_EACH (link, &contacts)
        if (endpoint_at(link)->produced > 0 && peer_needs_us(endpoint_at(link)))
            return false;
    return true;
}

/* A rank of this job is disconnected only when it has failed or when we exit. It says no goodbye,
 * so its ring and shuttles are not used again. */
void caller_disconnect(struct shm_endpoint *endpoint)
{
    struct shm_contact *contact = &endpoint->contact;
    if (!is_of_another_job(&endpoint->name)) {
        forget(endpoint);
        return;
    }
    contact->disconnected = true;
    if (contact->incoming >= 0)
        contact_answer(contact->incoming, SHM_GOODBYE);
    take_answers(endpoint);
    settle(endpoint);
}

bool callers_adopt(const struct weft_name *name, int connection)
{
    LIST_FOR_EACH_SAFE (link, &contacts) {
        struct shm_endpoint *endpoint = endpoint_at(link);
        struct shm_contact *contact = &endpoint->contact;
        if (!contact->disconnected || contact->incoming >= 0 || endpoint->name.job != name->job ||
            endpoint->name.rank != name->rank)
            continue;
        take_answers(endpoint); /* after a refusal, the greeting is not meant for this one */
        bool adopted = !contact->gone;
        if (adopted) {
            contact->incoming = connection;
            contact_answer(connection, SHM_GOODBYE);
        }
        settle(endpoint);
        if (adopted)
            return true;
    }
    return false;
}

/* Their pages stay in the segment, as the peers may still have to read them. */
void callers_stop(void)
{
    LIST_FOR_EACH_SAFE (link, &contacts)
        forget(endpoint_at(link));
}
