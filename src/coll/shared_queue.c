/* Nonblocking barriers and short allreduces on a board. Only the first in the queue is under way.
 */
#include "base/pool.h"
#include "coll/shared.h"
#include "coll/shared_reduce.h"

struct queued {
    struct list link;
    struct reduction reduction;
    struct request *request;
    struct board_wait wait; /* for room, and once it is posted for the others */
    bool posted;
};

static struct pool pool = {.item_size = sizeof(struct queued), .initial = 16, .increment = 64};

static struct queued *first_in_queue(const struct board *board)
{
    return CONTAINER_OF(board->queue.next, struct queued, link);
}

static void post(struct board *board, struct queued *queued)
{
    reduction_post(board, &queued->reduction);
    queued->wait = board_wait_for_all(board, board->round);
    queued->posted = true;
}

static void begin(struct board *board, struct queued *queued)
{
    uint32_t needed = board_room_round(board, queued->reduction.size);
    queued->posted = false;
    if (needed == board->all_posted)
        post(board, queued);
    else
        queued->wait = board_wait_for_all(board, needed);
}

static enum task_outcome advance(struct task *task)
{
    struct board *board = CONTAINER_OF(task, struct board, task);
    struct queued *queued = first_in_queue(board);
    if (!board_wait_is_over(&queued->wait))
        return TASK_STUCK;
    int error = queued->wait.error;
    if (!error) {
        board->all_posted = queued->wait.round;
        if (!queued->posted) {
            post(board, queued);
            return TASK_ADVANCED;
        }
        error = reduction_finish(board, &queued->reduction);
    }

    struct request *request = queued->request;
    list_remove(&queued->link);
    pool_give(&pool, queued);
    bool more = !list_is_empty(&board->queue);
    if (more)
        begin(board, first_in_queue(board));
    request_complete(request, error); /* last, as the board may go with the last request */
    return more ? TASK_ADVANCED : TASK_FINISHED;
}

static void release(struct request *request)
{
    comm_release(request->comm);
}

static const struct request_class queued_class = {.release = release};

bool shared_can_start(const struct board *board, const struct collective *call)
{
    return call->kind == COLL_BARRIER ||
           (call->kind == COLL_ALLREDUCE &&
            reduction_is_short(span_bytes(call->receive.first), board->size));
}

int shared_start(struct board *board, const struct collective *call, struct comm *comm,
                 struct request **request)
{
    struct queued *queued = pool_take(&pool);
    if (!queued)
        return fail_no_memory("a collective");
    queued->request = *request = request_create(&queued_class, OBJECT_COMM, &comm->object);
    if (!*request) {
        pool_give(&pool, queued);
        return fail_no_memory("a request");
    }
    queued->reduction = reduction_of(call); /* whose op and basic type are predefined */
    if (list_is_empty(&board->queue)) {
        begin(board, queued);
        board->task.run = advance;
        progress_defer(&board->task);
    }
    list_append(&board->queue, &queued->link);
    (*request)->comm = comm;
    comm_retain(comm);
    request_detach(*request);
    return 0;
}

static bool is_drained(void *board)
{
    return list_is_empty(&((struct board *)board)->queue);
}

void shared_drain(struct board *board)
{
    if (UNLIKELY(!is_drained(board)))
        progress_wait(is_drained, board);
}
