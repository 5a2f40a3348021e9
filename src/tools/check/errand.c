#include "tools/check/errand.h"

#include "bootstrap/bootstrap.h"
#include "p2p/p2p.h"

struct errand {
    struct request request;
    struct list link;
    struct comm *comm; /* holds a reference */
    int process;
    bool awaited;
    struct note own;
    struct sent_note sent;
};

static struct pool pool = {.item_size = sizeof(struct errand), .initial = 32, .increment = 128};
static struct list running = LIST_EMPTY(running), finished = LIST_EMPTY(finished);

/* Not in the completion itself, where the last reference to a communicator must not go. */
static enum task_outcome free_finished(struct task *task)
{
    (void)task;
    while (!list_is_empty(&finished)) {
        struct errand *errand = CONTAINER_OF(list_pop(&finished), struct errand, link);
        comm_release(errand->comm);
        pool_give(&pool, errand);
    }
    return TASK_FINISHED;
}

static struct task sweeper = {.run = free_finished, .calls_program = true};

static void ended(struct request *request)
{
    struct errand *errand = CONTAINER_OF(request, struct errand, request);
    if (errand->awaited && !request->status.error && request->status.bytes == sizeof errand->sent) {
        struct note given = note_read(errand->process, &errand->sent);
        notes_compare(errand->process, &given, &errand->own);
    }
    list_remove(&errand->link);
    list_append(&finished, &errand->link);
    progress_defer(&sweeper);
}

/* NULL for a partner that does not check, or without memory. */
static struct errand *create(struct comm *comm, int rank, struct note note, bool awaited)
{
    int process = rank < 0 ? this_job.size : group_process(comm->remote_group, rank);
    struct errand *errand = process < this_job.size ? pool_take(&pool) : NULL;
    if (!errand)
        return NULL;
    *errand = (struct errand){.comm = comm, .process = process, .awaited = awaited, .own = note};
    request_prepare(&errand->request);
    errand->request.on_complete = ended;
    comm_retain(comm);
    list_append(&running, &errand->link);
    return errand;
}

static int send_note(struct errand *errand, int rank, int tag)
{
    struct weft_peer *peer;
    TRY(peer_get(errand->process, &peer));
    TRY(note_prepare(peer, &errand->own, &errand->sent));
    return p2p_start_send(&errand->sent, sizeof errand->sent, datatype_predefined(WEFT_BYTE), rank,
                          tag, errand->comm, CHANNEL_INTERNAL, SEND_MORE, &errand->request);
}

void errand_tell(struct comm *comm, int rank, int tag, struct note note)
{
    struct errand *errand = create(comm, rank, note, false);
    if (errand && (!note_may_go_to(errand->process) || send_note(errand, rank, tag) != 0))
        ended(&errand->request);
}

void errand_expect(struct comm *comm, int rank, int tag, struct note note)
{
    struct errand *errand = create(comm, rank, note, true);
    if (errand &&
        p2p_start_receive(&errand->sent, sizeof errand->sent, datatype_predefined(WEFT_BYTE), rank,
                          tag, comm, CHANNEL_INTERNAL, &errand->request) != 0)
        ended(&errand->request);
}

void errands_stop(void)
{
    LIST_FOR_EACH_SAFE (link, &running) {
        struct errand *errand = CONTAINER_OF(link, struct errand, link);
        if (errand->awaited)
            p2p_cancel_receive(&errand->request);
    }
    free_finished(&sweeper);
}
