#include "launcher/frontend/tool_clients.h"

#include "bootstrap/abstract_socket.h"
#include "launcher/common/channel.h"

#include <unistd.h>

enum { CLIENT_LIMIT = 8 };

/* It closes the connection when it has its answer. */
static struct tool_client {
    struct launcher_channel channel;
    int32_t request; /* TOOL_REQUEST_NONE unless it waits */
} clients[CLIENT_LIMIT];

static void (*on_request)(void);
static bool is_refusing;

static bool awaits(const struct tool_client *client, enum tool_request request)
{
    return client->channel.open && client->request == (int32_t)request;
}

bool tool_clients_await(enum tool_request request)
{
    for (const struct tool_client *client = clients; client < clients + CLIENT_LIMIT; client++)
        if (awaits(client, request))
            return true;
    return false;
}

void tool_clients_answer(enum tool_request request, const void *body, size_t size)
{
    for (struct tool_client *client = clients; client < clients + CLIENT_LIMIT; client++) {
        if (!awaits(client, request))
            continue;
        channel_send(&client->channel, &(struct launcher_message){.type = LAUNCHER_MSG_STATUS_REPLY,
                                                                  .body = body,
                                                                  .size = size});
        client->request = TOOL_REQUEST_NONE;
    }
}

void tool_clients_refuse(void)
{
    is_refusing = true;
}

static bool receive_request(struct launcher_channel *channel,
                            const struct launcher_message *message)
{
    struct tool_client *client = CONTAINER_OF(channel, struct tool_client, channel);
    if (is_refusing || !launcher_message_read(message, &client->request, sizeof client->request))
        return false;
    on_request();
    return true;
}

static void client_closed(struct launcher_channel *channel)
{
    (void)channel;
}

static void accept_client(struct event_watch *watch)
{
    int descriptor = accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0)
        return;
    struct tool_client *client = clients;
    while (client < clients + CLIENT_LIMIT && client->channel.open)
        client++;
    if (client == clients + CLIENT_LIMIT || socket_peer_credentials(descriptor).uid != geteuid()) {
        close(descriptor);
        return;
    }
    *client = (struct tool_client){.channel = {.received = receive_request,
                                               .lost = client_closed,
                                               .message_limit = sizeof client->request}};
    channel_open(&client->channel, descriptor, descriptor);
}

/* The name may be taken by a front end in another pid namespace. The job runs all the same. */
void tool_clients_listen(void (*requested)(void))
{
    static struct event_watch listener = {.ready = accept_client};
    on_request = requested;
    listener.descriptor = abstract_socket_bind(SOCKET_TOP, getpid(), SOCK_NONBLOCK);
    if (listener.descriptor >= 0 && listen(listener.descriptor, CLIENT_LIMIT) == 0)
        main_loop_watch(&listener, EPOLLIN);
}
