#include "launcher/tree/reconnect.h"

#include "base/handshake.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"
#include "launcher/tree/remote_shell.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { NOISE_LIMIT = 64 * KIB };

/* An agent that ignores so many reconnects is stopped, and takes the last one when it resumes. */
enum { UNANSWERED_LIMIT = 8 };

/* Kept until the agent has moved too, since it does not wait long once its stream has ended. */
struct old_connection {
    int descriptor;
    pid_t shell;
};

struct mac reconnect_sign(const struct reconnect_request *request, uint64_t number)
{
    static const struct handshake_protocol protocol = {.purpose = "relay", .version = 1};
    uint64_t terms[] = {number, request->sequence, request->position.received,
                        request->position.resends_from};
    struct handshake_context context = {.protocol = &protocol,
                                        .terms = terms,
                                        .terms_size = sizeof terms,
                                        .secret = &job.options.secret};
    struct mac mac;
    handshake_sign(&context, &mac);
    return mac;
}

bool reconnect_set_addresses(struct reconnect *reconnect, const struct launcher_message *message)
{
    if (!launcher_message_read(message, &reconnect->addresses, sizeof reconnect->addresses))
        return false;
    for (int i = 0; i < RECONNECT_ADDRESS_LIMIT; i++) {
        char *text = reconnect->addresses.texts[i];
        struct in6_addr address;
        text[INET6_ADDRSTRLEN - 1] = '\0';
        if (inet_pton(strchr(text, ':') ? AF_INET6 : AF_INET, text, &address) != 1)
            *text = '\0';
    }
    return reconnect->is_possible = true;
}

static bool is_by_name(const struct reconnect_attempt *attempt)
{
    return attempt - attempt->reconnect->attempts == RECONNECT_ADDRESS_LIMIT;
}

static const char *address_of(const struct reconnect_attempt *attempt)
{
    const struct reconnect *reconnect = attempt->reconnect;
    return is_by_name(attempt) ? NULL : reconnect->addresses.texts[attempt - reconnect->attempts];
}

static void cancel(struct reconnect_attempt *attempt)
{
    if (!attempt->shell)
        return;
    remote_shell_stop(attempt->shell);
    event_watch_close(&main_loop, &attempt->watch);
    byte_queue_clear(&attempt->output);
    attempt->shell = 0;
}

static void cancel_all(struct reconnect *reconnect)
{
    for (size_t i = 0; i < COUNT_OF(reconnect->attempts); i++)
        cancel(&reconnect->attempts[i]);
}

static void switch_to(struct reconnect_attempt *attempt)
{
    struct reconnect *reconnect = attempt->reconnect;
    struct reconnect_request request = {
        ++reconnect->sequence, channel_position(reconnect->channel), {{0}}};
    request.mac = reconnect_sign(&request, reconnect->addresses.number);
    int descriptor = attempt->watch.descriptor;
    if (write(descriptor, &request, sizeof request) != sizeof request) {
        cancel(attempt);
        return;
    }
    struct old_connection old = {reconnect->channel->reader.descriptor, reconnect->shell};
    byte_queue_append(&reconnect->retired, &old, sizeof old);
    reconnect->shell = attempt->shell;
    attempt->shell = 0;
    main_loop_watch(&attempt->watch, 0);
    byte_queue_clear(&attempt->output);
    const char *what_happened = reconnect->channel->broken ? "has broken" : "has fallen silent";
    channel_move(reconnect->channel, descriptor, NULL);
    cancel_all(reconnect);
    if (reconnect->sequence == 1)
        launcher_report("the connection to %s %s; going on through a new one to %s",
                        reconnect->host, what_happened,
                        address_of(attempt) ? address_of(attempt) : reconnect->host);
}

static bool has_printed(const struct reconnect_attempt *attempt, const char *text)
{
    const struct byte_queue *output = &attempt->output;
    return output->size > 0 && byte_queue_front(output)[output->size - 1] == '\n' &&
           memmem(byte_queue_front(output), output->size, text, strlen(text));
}

/* A login that finds no agent shows that it has died. An address might lead to another host. */
static void fail_attempt(struct reconnect *reconnect, struct reconnect_attempt *attempt)
{
    if (is_by_name(attempt) && has_printed(attempt, "\n" REMOTE_LOGGED_IN "\n"))
        cancel_all(reconnect);
    else
        cancel(attempt);
}

/* Login scripts may print before the relay's banner, and nothing follows that. */
static void attempt_readable(struct event_watch *watch)
{
    struct reconnect_attempt *attempt = CONTAINER_OF(watch, struct reconnect_attempt, watch);
    struct byte_queue *output = &attempt->output;
    if (byte_queue_read(output, watch->descriptor) == READ_END || output->size > NOISE_LIMIT)
        fail_attempt(attempt->reconnect, attempt);
    else if (has_printed(attempt, "\n" REMOTE_BANNER))
        switch_to(attempt);
}

static void start(struct reconnect_attempt *attempt)
{
    const struct reconnect *reconnect = attempt->reconnect;
    struct string_list command = remote_shell_relay_command(reconnect->host, address_of(attempt),
                                                            reconnect->addresses.number);
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    attempt->watch = (struct event_watch){.ready = attempt_readable};
    pid_t shell = remote_shell_start(&command, nowhere, &attempt->watch.descriptor);
    close(nowhere);
    attempt->shell = MAX(shell, 0);
    if (shell > 0)
        main_loop_watch(&attempt->watch, EPOLLIN);
    else
        event_watch_close(&main_loop, &attempt->watch);
}

void reconnect_start(struct reconnect *reconnect)
{
    if (!reconnect->is_possible ||
        reconnect->retired.size >= UNANSWERED_LIMIT * sizeof(struct old_connection))
        return;
    for (size_t i = 0; i < COUNT_OF(reconnect->attempts); i++) {
        struct reconnect_attempt *attempt = &reconnect->attempts[i];
        attempt->reconnect = reconnect;
        if (!attempt->shell && (is_by_name(attempt) || *address_of(attempt)))
            start(attempt);
    }
}

bool reconnect_in_progress(const struct reconnect *reconnect)
{
    for (size_t i = 0; i < COUNT_OF(reconnect->attempts); i++)
        if (reconnect->attempts[i].shell)
            return true;
    return false;
}

static struct old_connection *old_connections(const struct reconnect *reconnect, size_t *count)
{
    *count = reconnect->retired.size / sizeof(struct old_connection);
    return (struct old_connection *)reconnect->retired.memory;
}

void reconnect_finish(struct reconnect *reconnect)
{
    cancel_all(reconnect);
    size_t count;
    const struct old_connection *old = old_connections(reconnect, &count);
    for (size_t i = 0; i < count; i++) {
        close(old[i].descriptor);
        remote_shell_stop(old[i].shell);
    }
    byte_queue_clear(&reconnect->retired);
}

bool reconnect_reaped(struct reconnect *reconnect, pid_t process)
{
    size_t count;
    struct old_connection *old = old_connections(reconnect, &count);
    for (size_t i = 0; i < count; i++)
        if (old[i].shell == process)
            old[i].shell = 0;
    for (size_t i = 0; i < COUNT_OF(reconnect->attempts); i++) {
        struct reconnect_attempt *attempt = &reconnect->attempts[i];
        if (attempt->shell == process) {
            byte_queue_read(&attempt->output, attempt->watch.descriptor);
            fail_attempt(reconnect, attempt);
        }
    }
    if (reconnect->shell != process)
        return false;
    reconnect->shell = 0;
    return true;
}
