#include "io/shared_pointer.h"

#include "p2p/p2p.h"

#include <stdlib.h>

/* Receives a fetch-and-add request, sends the reply, and starts over. */
struct pointer_server {
    struct comm *comm;
    int64_t position;
    int64_t message;
    struct request request;
    struct task task; /* takes the next step once the request is complete */
    bool listening, closing;
    int error;
};

/* A pointer that would overflow stays at the limit, where every access is refused. */
static int64_t advance(struct pointer_server *server, int64_t size)
{
    int64_t before = server->position;
    server->position += MIN(MAX(size, 0), INT64_MAX - before);
    return before;
}

static void wake_server(struct request *request)
{
    struct pointer_server *server = CONTAINER_OF(request, struct pointer_server, request);
    if (!server->closing)
        progress_defer(&server->task);
}

static enum task_outcome serve(struct task *task)
{
    struct pointer_server *server = CONTAINER_OF(task, struct pointer_server, task);
    struct datatype *type = datatype_predefined(WEFT_INT64_T);
    struct request *request = &server->request;
    struct status last = request->status;
    bool asked = server->listening;
    if (asked && last.error) {
        server->error = last.error;
        return TASK_FINISHED;
    }
    request_prepare(request);
    request->on_complete = wake_server;
    server->listening = !asked;
    if (asked) {
        server->message = advance(server, server->message);
        server->error =
            p2p_start_send(&server->message, 1, type, last.source, FILE_TAG_POINTER_REPLY,
                           server->comm, CHANNEL_INTERNAL, 0, request);
    } else {
        server->error =
            p2p_start_receive(&server->message, 1, type, WEFT_ANY_SOURCE, FILE_TAG_POINTER_REQUEST,
                              server->comm, CHANNEL_INTERNAL, request);
    }
    request->complete |= server->error != 0;
    return TASK_FINISHED;
}

int shared_pointer_open(struct file *file, int64_t position)
{
    if (file->comm->rank != 0)
        return 0;
    struct pointer_server *server = malloc(sizeof *server);
    if (!server)
        return fail_no_memory("a shared file pointer");
    *server = (struct pointer_server){.comm = file->comm, .position = position, .task.run = serve};
    file->pointer_server = server;
    if (file->comm->size > 1) {
        progress_add_pending();
        serve(&server->task);
    }
    return server->error;
}

void shared_pointer_close(struct file *file)
{
    struct pointer_server *server = file->pointer_server;
    if (server && file->comm->size > 1) {
        server->closing = true;
        progress_withdraw(&server->task);
        if (server->listening && !server->request.complete)
            p2p_cancel_receive(&server->request);
        request_wait(&server->request);
        progress_remove_pending();
    }
    free(server);
    file->pointer_server = NULL;
}

void shared_pointer_set(struct file *file, int64_t position)
{
    if (file->pointer_server)
        file->pointer_server->position = position;
}

int shared_pointer_advance(struct file *file, int64_t size, int64_t *before)
{
    if (file->pointer_server) {
        *before = advance(file->pointer_server, size);
        return file->pointer_server->error;
    }
    /* No wait comes between the two starts, so the replies to several threads match in order. */
    struct datatype *type = datatype_predefined(WEFT_INT64_T);
    struct request send = {0}, reply = {0};
    request_prepare(&send);
    request_prepare(&reply);
    TRY(p2p_start_receive(before, 1, type, 0, FILE_TAG_POINTER_REPLY, file->comm, CHANNEL_INTERNAL,
                          &reply));
    int error = p2p_start_send(&size, 1, type, 0, FILE_TAG_POINTER_REQUEST, file->comm,
                               CHANNEL_INTERNAL, 0, &send);
    if (!error)
        error = request_wait(&send);
    if (error && !reply.complete)
        p2p_cancel_receive(&reply);
    int reply_error = request_wait(&reply);
    return error ? error : reply_error;
}
