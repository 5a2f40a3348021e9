#include "tools/check/signature_exchange.h"

#include "bootstrap/bootstrap.h"
#include "p2p/p2p.h"

#include <assert.h>

struct signature_message {
    struct request request;
    struct list link;
    struct comm *comm; /* holds a reference */
    int process;
    bool is_receive;
    struct block_signature own;
    struct packed_signature sent;
};

static struct pool pool = {
    .item_size = sizeof(struct signature_message), .initial = 32, .increment = 128};
static struct list running = LIST_EMPTY(running), finished = LIST_EMPTY(finished);

/* Not in the completion itself, where the last reference to a communicator must not go. */
static enum task_outcome free_finished(struct task *task)
{
    (void)task;
    while (!list_is_empty(&finished)) {
        struct signature_message *message =
            CONTAINER_OF(list_pop(&finished), struct signature_message, link);
        comm_release(message->comm);
        pool_give(&pool, message);
    }
    return TASK_FINISHED;
}

static struct task cleanup = {.run = free_finished, .calls_program = true};

static void on_complete(struct request *request)
{
    struct signature_message *message = CONTAINER_OF(request, struct signature_message, request);
    assert(message->process < this_job.size);
    if (message->is_receive && !request->status.error &&
        request->status.bytes == sizeof message->sent) {
        struct block_signature given = block_signature_unpack(message->process, &message->sent);
        block_signatures_compare(message->process, &given, &message->own);
    }
    list_remove(&message->link);
    list_append(&finished, &message->link);
    progress_defer(&cleanup);
}

/* NULL for a partner that does not check, or without memory. */
static struct signature_message *create(struct comm *comm, int rank,
                                        struct block_signature signature, bool is_receive)
{
    int process = rank < 0 ? this_job.size : group_process(comm->remote_group, rank);
    struct signature_message *message = process < this_job.size ? pool_take(&pool) : NULL;
    if (!message)
        return NULL;
    *message = (struct signature_message){
        .comm = comm, .process = process, .is_receive = is_receive, .own = signature};
    request_prepare(&message->request);
    message->request.on_complete = on_complete;
    comm_retain(comm);
    list_append(&running, &message->link);
    return message;
}

static int send_signature(struct signature_message *message, int rank, int tag)
{
    struct weft_peer *peer;
    TRY(peer_get(message->process, &peer));
    TRY(block_signature_pack(peer, &message->own, &message->sent));
    return p2p_start_send(&message->sent, sizeof message->sent, datatype_predefined(WEFT_BYTE),
                          rank, tag, message->comm, CHANNEL_INTERNAL, SEND_MORE, &message->request);
}

void signature_exchange_send(struct comm *comm, int rank, int tag, struct block_signature signature)
{
    struct signature_message *message = create(comm, rank, signature, false);
    if (message &&
        (!block_signature_may_go_to(message->process) || send_signature(message, rank, tag) != 0))
        on_complete(&message->request);
}

void signature_exchange_expect(struct comm *comm, int rank, int tag,
                               struct block_signature signature)
{
    struct signature_message *message = create(comm, rank, signature, true);
    if (message &&
        p2p_start_receive(&message->sent, sizeof message->sent, datatype_predefined(WEFT_BYTE),
                          rank, tag, comm, CHANNEL_INTERNAL, &message->request) != 0)
        on_complete(&message->request);
}

void signature_exchange_stop(void)
{
    LIST_FOR_EACH_SAFE (link, &running) {
        struct signature_message *message = CONTAINER_OF(link, struct signature_message, link);
        if (message->is_receive)
            p2p_cancel_receive(&message->request);
    }
    free_finished(&cleanup);
}
