/* Nonblocking barriers and short allreduces on a board. Only the first in the queue is under way.
 */
#include "base/pool.h"
#include "coll/shm/reduce.h"
#include "progress/progress_thread.h"

static struct pool pool = {
    .item_size = sizeof(struct queued_reduction), .initial = 16, .increment = 64};

static struct queued_reduction *first_in_queue(const struct board *board)
{
    return CONTAINER_OF(board->queue.next, struct queued_reduction, link);
}

static void post(struct board *board, struct queued_reduction *queued)
{
    reduction_post(board, &queued->reduction);
    queued->wait = board_wait_for_all(board, board->round);
    queued->posted = true;
}

static void begin(struct board *board, struct queued_reduction *queued)
{
    uint32_t needed = board_room_round(board, queued->reduction.size);
    queued->posted = false;
    if (needed == board->all_posted && !*board->refusal)
        post(board, queued);
    else
        queued->wait = board_wait_for_all(board, needed);
}

static enum task_outcome advance(struct task *task)
{
    struct board *board = CONTAINER_OF(task, struct board, task);
    struct queued_reduction *queued = first_in_queue(board);
    if (!board_wait_is_over(&queued->wait))
        return TASK_STUCK;
    int error = *board->refusal ? *board->refusal : queued->wait.error;
    if (!error) {
        board_note_all_posted(board, queued->wait.round);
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

struct queued_reduction *reduction_take_record(void)
{
    return pool_take(&pool);
}

int reduction_start(struct board *board, struct queued_reduction *queued, struct comm *comm,
                    struct request **request)
{
    struct request *made = request_create(&queued_class, OBJECT_COMM, &comm->object);
    if (!made) {
        pool_give(&pool, queued);
        return fail_no_memory("a request");
    }
    if (list_is_empty(&board->queue)) {
        begin(board, queued);
        board->task.run = advance;
        progress_defer(&board->task);
    }
    list_append(&board->queue, &queued->link);
    *request = queued->request = made;
    made->comm = comm;
    comm_retain(comm);
    if (queued->reduction.op)
        progress_thread_note_float_mode();
    request_detach(made);
    return 0;
}
