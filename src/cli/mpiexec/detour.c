#include "cli/mpiexec/detour.h"

#include "boot/contact.h"
#include "cli/mpiexec/job.h"
#include "cli/mpiexec/remote_shell.h"
#include "cli/mpiexec/route.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { NOISE_LIMIT = 64 * KIB };

/* An agent that ignores so many detours is stopped, and takes the last one when it goes on. */
enum { UNANSWERED_LIMIT = 8 };

/* The agent takes the end of a connection for the end of the job, until it has moved too. */
struct retired_way {
    int descriptor;
    pid_t shell;
};

struct proof detour_proof(const struct detour_request *request, uint64_t number)
{
    uint64_t claim[] = {SOCKET_DETOUR, number, request->turn, request->position.received,
                        request->position.resends_from};
    return proof_make(&job.options.secret, claim, sizeof claim);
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

static const char *address_of(const struct detour_attempt *attempt)
{
    ptrdiff_t position = attempt - attempt->detour->attempts;
    return position < DETOUR_ADDRESS_LIMIT ? attempt->detour->addresses.texts[position] : NULL;
}

static void give_up(struct detour_attempt *attempt)
{
    if (!attempt->shell)
        return;
    remote_stop(attempt->shell);
    watch_close(&attempt->watch);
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
    link_move(detour->link, descriptor, NULL);
    give_up_all(detour);
    if (detour->turns == 1)
        report("the connection to %s has fallen silent; going on through a new one to %s",
               detour->host, address_of(attempt) ? address_of(attempt) : detour->host);
}

/* Login scripts may print before the relay greets, and nothing follows that. */
static void attempt_spoke(struct watch *watch)
{
    static const char greeting[] = "\n" REMOTE_GREETING;
    struct detour_attempt *attempt = CONTAINER_OF(watch, struct detour_attempt, watch);
    struct buffer *heard = &attempt->heard;
    if (buffer_read(heard, watch->descriptor) == READ_END || heard->size > NOISE_LIMIT)
        give_up(attempt);
    else if (heard->size > 0 && buffer_front(heard)[heard->size - 1] == '\n' &&
             memmem(buffer_front(heard), heard->size, greeting, strlen(greeting)))
        take(attempt);
}

static void start(struct detour_attempt *attempt)
{
    const struct detour *detour = attempt->detour;
    struct strings command =
        remote_detour_command(detour->host, address_of(attempt), detour->addresses.number);
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    attempt->watch = (struct watch){.ready = attempt_spoke};
    pid_t shell = remote_start(&command, nowhere, &attempt->watch.descriptor);
    close(nowhere);
    attempt->shell = MAX(shell, 0);
    if (shell > 0)
        watch_for(&attempt->watch, POLLIN);
    else
        watch_close(&attempt->watch);
}

void detour_seek(struct detour *detour)
{
    if (!detour->is_possible ||
        detour->retired.size >= UNANSWERED_LIMIT * sizeof(struct retired_way))
        return;
    for (size_t i = 0; i < COUNT_OF(detour->attempts); i++) {
        struct detour_attempt *attempt = &detour->attempts[i];
        attempt->detour = detour;
        if (!attempt->shell && (!address_of(attempt) || *address_of(attempt)))
            start(attempt);
    }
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
    for (size_t i = 0; i < COUNT_OF(detour->attempts); i++)
        if (detour->attempts[i].shell == process)
            give_up(&detour->attempts[i]);
    if (detour->shell != process)
        return false;
    detour->shell = 0;
    return true;
}
