#include "launcher/tree/reconnect.h"

#include "base/handshake.h"
#include "launcher/common/job.h"
#include "launcher/tree/remote_shell.h"
#include "launcher/tree/route.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { NOISE_LIMIT = 64 * KIB };

/* An agent that ignores so many detours is stopped, and takes the last one when it goes on. */
enum { UNANSWERED_LIMIT = 8 };

/* Kept until the agent has moved too, since it does not wait long once its stream has ended. */
struct retired_way {
    int descriptor;
    pid_t shell;
};

struct mac detour_proof(const struct detour_request *request, uint64_t number)
{
    static const struct handshake_protocol protocol = {.purpose = "detour", .version = 1};
    uint64_t terms[] = {number, request->turn, request->position.received,
                        request->position.resends_from};
    struct handshake_context context = {.protocol = &protocol,
                                        .terms = terms,
                                        .terms_size = sizeof terms,
                                        .secret = &job.options.secret};
    struct mac proof;
    handshake_sign(&context, &proof);
    return proof;
}

bool detour_learn(struct detour *detour, const struct message *message)
{
    if (!message_read(message, &detour->addresses, sizeof detour->addresses))
        return false;
    for (int i = 0; i < DETOUR_ADDRESS_LIMIT; i++) {
        char *text = detour->addresses.texts[i];
        struct in6_addr address;
        text[INET6_ADDRSTRLEN - 1] = '\0';
        if (inet_pton(strchr(text, ':') ? AF_INET6 : AF_INET, text, &address) != 1)
            *text = '\0';
    }
    return detour->is_possible = true;
}

static bool is_by_name(const struct detour_attempt *attempt)
{
    return attempt - attempt->detour->attempts == DETOUR_ADDRESS_LIMIT;
}

static const char *address_of(const struct detour_attempt *attempt)
{
    const struct detour *detour = attempt->detour;
    return is_by_name(attempt) ? NULL : detour->addresses.texts[attempt - detour->attempts];
}

static void give_up(struct detour_attempt *attempt)
{
    if (!attempt->shell)
        return;
    remote_stop(attempt->shell);
    event_watch_close(&main_loop, &attempt->watch);
    buffer_clear(&attempt->heard);
    attempt->shell = 0;
}

static void give_up_all(struct detour *detour)
{
    for (size_t i = 0; i < COUNT_OF(detour->attempts); i++)
        give_up(&detour->attempts[i]);
}

static void take(struct detour_attempt *attempt)
{
    struct detour *detour = attempt->detour;
    struct detour_request request = {++detour->turns, link_position(detour->link), {{0}}};
    request.proof = detour_proof(&request, detour->addresses.number);
    int descriptor = attempt->watch.descriptor;
    if (write(descriptor, &request, sizeof request) != sizeof request) {
        give_up(attempt);
        return;
    }
    struct retired_way old = {detour->link->reader.descriptor, detour->shell};
    buffer_append(&detour->retired, &old, sizeof old);
    detour->shell = attempt->shell;
    attempt->shell = 0;
    watch_for(&attempt->watch, 0);
    buffer_clear(&attempt->heard);
    const char *fate = detour->link->broken ? "has broken" : "has fallen silent";
    link_move(detour->link, descriptor, NULL);
    give_up_all(detour);
    if (detour->turns == 1)
        report("the connection to %s %s; going on through a new one to %s", detour->host, fate,
               address_of(attempt) ? address_of(attempt) : detour->host);
}

static bool has_heard(const struct detour_attempt *attempt, const char *text)
{
    const struct buffer *heard = &attempt->heard;
    return heard->size > 0 && buffer_front(heard)[heard->size - 1] == '\n' &&
           memmem(buffer_front(heard), heard->size, text, strlen(text));
}

/* A login that finds no agent shows that it has died. An address might lead to another host. */
static void fail_attempt(struct detour *detour, struct detour_attempt *attempt)
{
    if (is_by_name(attempt) && has_heard(attempt, "\n" REMOTE_LOGGED_IN "\n"))
        give_up_all(detour);
    else
        give_up(attempt);
}

/* Login scripts may print before the relay greets, and nothing follows that. */
static void attempt_spoke(struct event_watch *watch)
{
    struct detour_attempt *attempt = CONTAINER_OF(watch, struct detour_attempt, watch);
    struct buffer *heard = &attempt->heard;
    if (buffer_read(heard, watch->descriptor) == READ_END || heard->size > NOISE_LIMIT)
        fail_attempt(attempt->detour, attempt);
    else if (has_heard(attempt, "\n" REMOTE_GREETING))
        take(attempt);
}

static void start(struct detour_attempt *attempt)
{
    const struct detour *detour = attempt->detour;
    struct strings command =
        remote_detour_command(detour->host, address_of(attempt), detour->addresses.number);
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    attempt->watch = (struct event_watch){.ready = attempt_spoke};
    pid_t shell = remote_start(&command, nowhere, &attempt->watch.descriptor);
    close(nowhere);
    attempt->shell = MAX(shell, 0);
    if (shell > 0)
        watch_for(&attempt->watch, EPOLLIN);
    else
        event_watch_close(&main_loop, &attempt->watch);
}

void detour_seek(struct detour *detour)
{
    if (!detour->is_possible ||
        detour->retired.size >= UNANSWERED_LIMIT * sizeof(struct retired_way))
        return;
    for (size_t i = 0; i < COUNT_OF(detour->attempts); i++) {
        struct detour_attempt *attempt = &detour->attempts[i];
        attempt->detour = detour;
        if (!attempt->shell && (is_by_name(attempt) || *address_of(attempt)))
            start(attempt);
    }
}

bool detour_is_sought(const struct detour *detour)
{
    for (size_t i = 0; i < COUNT_OF(detour->attempts); i++)
        if (detour->attempts[i].shell)
            return true;
    return false;
}

static struct retired_way *retired_ways(const struct detour *detour, size_t *count)
{
    *count = detour->retired.size / sizeof(struct retired_way);
    return (struct retired_way *)detour->retired.memory;
}

void detour_settle(struct detour *detour)
{
    give_up_all(detour);
    size_t count;
    const struct retired_way *ways = retired_ways(detour, &count);
    for (size_t i = 0; i < count; i++) {
        close(ways[i].descriptor);
        remote_stop(ways[i].shell);
    }
    buffer_clear(&detour->retired);
}

bool detour_reaped(struct detour *detour, pid_t process)
{
    size_t count;
    struct retired_way *ways = retired_ways(detour, &count);
    for (size_t i = 0; i < count; i++)
        if (ways[i].shell == process)
            ways[i].shell = 0;
    for (size_t i = 0; i < COUNT_OF(detour->attempts); i++) {
        struct detour_attempt *attempt = &detour->attempts[i];
        if (attempt->shell == process) {
            buffer_read(&attempt->heard, attempt->watch.descriptor);
            fail_attempt(detour, attempt);
        }
    }
    if (detour->shell != process)
        return false;
    detour->shell = 0;
    return true;
}
