#include "rma/rdma_queue.h"

#include "rma/completion.h"
#include "rma/protocol.h"
#include "rma/rdma_operation.h"
#include "rma/wait_reasons.h"

#include <stdlib.h>

enum {
    OPERATION_LIMIT = 256,                       /* of one window */
    BOUNCE_BYTES = RDMA_BOUNCE_SIZE + CACHE_LINE /* the last line takes what nobody reads */
};

/* Windows share endpoints, and only the first flush after a lost put need fail, whichever window's
 * it is. So any failed flush puts all unflushed puts in doubt. */
static _Atomic unsigned failed_flushes;

static void advance(struct rma_route *route);

static struct rdma_operation *operation_at(const struct list *link)
{
    return CONTAINER_OF(link, struct rdma_operation, link);
}

static struct rma_buffer bytes_at(void *start)
{
    return (struct rma_buffer){start, datatype_predefined(WEFT_BYTE)};
}

void rdma_operation_destroy(struct rdma_operation *operation)
{
    struct rma_rdma_state *rdma = &operation->route->window->rdma;
    if (operation->uses_bounce && --rdma->bounce_users == 0)
        rdma->bounce_used = 0;
    rdma->operations--;
    if (operation->result.type)
        datatype_release(operation->result.type);
    free(operation);
}

static void finish(struct rdma_operation *operation, int error)
{
    if (operation->registration)
        registration_release(operation->registration);
    operation->registration = NULL;
    operation->state = RDMA_FINISHED;
    operation->has_failed = error != 0;
    if (error)
        operation->route->target->out.error = error;
}

static void message_ended(struct request *message)
{
    struct rdma_operation *operation = CONTAINER_OF(message, struct rdma_operation, message);
    finish(operation, message->status.error);
    advance(operation->route);
}

static void send_as_message(struct rdma_operation *operation)
{
    struct rma_route *route = operation->route;
    struct rma_access access = {.target = route->target,
                                .offset = (int64_t)(operation->access.remote - route->remote_base),
                                .size = (int64_t)operation->access.local.size};
    *(operation->kind == RDMA_PUT ? &access.source : &access.result) =
        bytes_at(operation->access.local.start);
    struct rma_operation_header header = {rma_header_for(route->window, route->target),
                                          .type = WEFT_BYTE, .fetches = operation->kind == RDMA_GET,
                                          .offset = access.offset, .whole = access.size};
    operation->state = RDMA_IN_MESSAGE;
    operation->awaits_flush = false;
    request_prepare(&operation->message);
    operation->message.on_complete = message_ended;
    int error = rma_large_start(route->window, &access, &header, &operation->message);
    if (error)
        finish(operation, error);
}

/* Others may wait for ever for a lock that this rank can neither use nor release. */
static int lose_atomic(const struct rma_route *route)
{
    int error = fail(WEFT_ERR_OTHER,
                     "a rail failed under a one-sided atomic operation, which may or may not have "
                     "been applied; check the fabric, or set WEFT_RMA_OFFLOAD=off, with which "
                     "windows outlive a rail");
    peer_fail(rma_peer_connection(route->window, route->target), error);
    return error;
}

/* An atomic, or the put to a lock's slot that takes the place of one. */
static bool is_update(const struct rdma_operation *operation)
{
    return operation->kind == RDMA_ATOMIC ||
           (operation->kind == RDMA_PUT && operation->is_on_lock_block);
}

static void end(struct rdma_operation *operation, bool succeeded)
{
    int error = succeeded ? 0 : rma_route_error(operation->route);
    if (UNLIKELY(!succeeded) && operation->kind == RDMA_FLUSH)
        failed_flushes++;
    if (succeeded || error) {
        finish(operation, error);
        held_counters()->rma_remote_atomics += succeeded && is_update(operation);
        held_counters()->rma_remote_accesses += succeeded && operation->kind <= RDMA_GET &&
                                                !operation->is_on_lock_block &&
                                                !operation->is_for_flush;
    } else if (operation->kind == RDMA_ATOMIC) {
        finish(operation, lose_atomic(operation->route));
    } else if (operation->kind == RDMA_FLUSH || operation->is_on_lock_block) {
        operation->state = RDMA_FINISHED;
        operation->has_failed = true;
    } else {
        send_as_message(operation);
    }
}

static void rail_completed(struct weft_completion *completion, bool succeeded)
{
    struct rdma_operation *operation = CONTAINER_OF(completion, struct rdma_operation, completion);
    end(operation, succeeded);
    advance(operation->route);
}

static enum weft_result post(struct rdma_operation *operation)
{
    if (rma_route_error(operation->route))
        return WEFT_FAILED;
    if (operation->kind == RDMA_MARKER)
        return WEFT_DONE;
    struct weft_endpoint *rail = operation->rail->endpoint;
    if (operation->kind == RDMA_FLUSH)
        return rail->transport->flush(rail, &operation->completion);
    if (operation->kind == RDMA_ATOMIC)
        return operation->route->has_lost_atomics
                   ? WEFT_FAILED
                   : rail->transport->atomic(rail, &operation->atomic, &operation->completion);
    if (!operation->access.local_region)
        return WEFT_FAILED;
    return (operation->kind == RDMA_PUT ? rail->transport->put : rail->transport->get)(
        rail, &operation->access, &operation->completion);
}

static void report(struct rdma_operation *operation, enum rma_outcome outcome)
{
    if (operation->outcome)
        *operation->outcome = outcome;
    operation->outcome = NULL;
}

/* No later atomic is tried, even if the rail comes back, as it could overtake this one's message.
 */
static void return_unsent(struct rdma_operation *atomic)
{
    atomic->route->has_lost_atomics = true;
    atomic->state = RDMA_FINISHED;
    atomic->has_failed = true;
    report(atomic, OUTCOME_UNSENT);
}

static void post_waiting(struct rma_route *route)
{
    while (route->unposted != &route->operations) {
        struct rdma_operation *operation = operation_at(route->unposted);
        enum weft_result result = post(operation);
        if (result == WEFT_AGAIN)
            return;
        route->unposted = route->unposted->next;
        if (result == WEFT_FAILED && operation->kind == RDMA_ATOMIC && !rma_route_error(route)) {
            return_unsent(operation);
            continue;
        }
        operation->state = RDMA_POSTED;
        if (operation->reports_posting)
            report(operation, OUTCOME_DONE);
        if (result != WEFT_PENDING)
            end(operation, result == WEFT_DONE);
    }
}

/* All earlier puts have been retired. Those that may be lost go back in front of the flush. */
static void settle_puts(struct rdma_operation *flush)
{
    struct rma_route *route = flush->route;
    flush->has_failed = false;
    LIST_FOR_EACH_SAFE (link, &route->unflushed) {
        struct rdma_operation *put = operation_at(link);
        if (put->rail != flush->rail)
            continue;
        list_remove(link);
        if (put->earlier_failed_flushes != failed_flushes && !rma_route_error(route)) {
            list_append(&flush->link, link);
            send_as_message(put);
        } else {
            rdma_operation_destroy(put);
        }
    }
}

static void deliver(struct rdma_operation *operation)
{
    bool is_atomic = operation->kind == RDMA_ATOMIC;
    if (operation->result.type && !operation->has_failed)
        datatype_unpack(operation->result.type, operation->result.start, operation->result_from,
                        is_atomic ? &operation->previous : operation->access.local.start,
                        is_atomic ? operation->atomic.size : (int64_t)operation->access.local.size);
    report(operation, operation->has_failed ? OUTCOME_FAILED : OUTCOME_DONE);
    if (operation->request)
        request_complete(operation->request, operation->route->target->out.error);
    /* The deadlock detector counts no frame for it, but it may end another rank's wait. */
    progress_held()->steps += is_update(operation);
}

static void retire_finished(struct rma_route *route)
{
    while (!list_is_empty(&route->operations)) {
        struct list *oldest = route->operations.next;
        struct rdma_operation *operation = operation_at(oldest);
        if (operation->state != RDMA_FINISHED)
            return;
        if (operation->kind == RDMA_FLUSH)
            settle_puts(operation);
        if (route->operations.next != oldest)
            continue;
        list_pop(&route->operations);
        deliver(operation);
        if (operation->awaits_flush && !operation->has_failed)
            list_append(&route->unflushed, oldest);
        else
            rdma_operation_destroy(operation);
    }
}

static enum task_outcome post_later(struct task *task)
{
    struct rma_route *route = CONTAINER_OF(task, struct rma_route, post_task);
    uint64_t first =
        route->unposted == &route->operations ? 0 : operation_at(route->unposted)->number;
    advance(route);
    if (route->unposted == &route->operations)
        return TASK_FINISHED;
    return operation_at(route->unposted)->number == first ? TASK_STUCK : TASK_ADVANCED;
}

/* A message that fails at once calls this from within. */
static void advance(struct rma_route *route)
{
    if (route->is_advancing)
        return;
    route->is_advancing = true;
    post_waiting(route);
    retire_finished(route);
    route->is_advancing = false;
}

static void note_put(struct rdma_operation *put)
{
    bool has_flush = put->rail->endpoint->transport->flush != NULL;
    put->access.awaits_flush = put->awaits_flush = has_flush && put->uses_bounce;
    put->earlier_failed_flushes = failed_flushes;
    put->route->window->rdma.kept_puts += put->awaits_flush;
    put->rail->has_late_puts = put->rail->endpoint->traits & WEFT_LATE_PUTS;
    if (has_flush)
        put->rail->needs_flush = true;
    else /* some NICs complete a write before it is visible, but keep a later frame behind it */
        put->route->target->out.needs_flush = true;
}

void rdma_operation_submit(struct rdma_operation *operation)
{
    struct rma_route *route = operation->route;
    if (operation->kind == RDMA_PUT && !operation->is_on_lock_block)
        note_put(operation);
    operation->number = route->started++;
    if (!operation->is_on_lock_block && !operation->awaits_flush)
        route->awaited = route->started;
    if (!operation->is_on_lock_block)
        window_mark_pending(route->window, route->target);
    list_append(&route->operations, &operation->link);
    if (route->unposted == &route->operations)
        route->unposted = &operation->link;
    advance(route);
    if (UNLIKELY(route->unposted != &route->operations) && !route->post_task.queued) {
        route->post_task =
            (struct task){.run = post_later, .needs = vci_bit(route->window->comm->vci)};
        progress_defer(&route->post_task);
    }
}

int rdma_operation_create(struct rma_route *route, enum rdma_operation_kind kind,
                          struct rma_route_rail *rail, struct rdma_operation **made)
{
    if (!(*made = malloc(sizeof **made)))
        return error_nonzero(fail_no_memory("a one-sided operation"));
    **made = (struct rdma_operation){
        .completion = {rail_completed}, .route = route, .rail = rail, .kind = kind};
    route->window->rdma.operations++;
    return 0;
}

void rdma_operation_set_result(struct rdma_operation *operation, struct rma_buffer result,
                               int64_t from)
{
    operation->result = result;
    operation->result_from = from;
    datatype_retain(result.type);
}

static int allocate_bounce(struct rma_rdma_state *rdma)
{
    if (UNLIKELY(!rdma->bounce) && !(rdma->bounce = aligned_alloc(CACHE_LINE, BOUNCE_BYTES)))
        return fail_no_memory("a window's bounce buffer");
    return 0;
}

static void place_in_bounce(struct rdma_operation *operation, size_t offset, size_t size)
{
    struct rma_rdma_state *rdma = &operation->route->window->rdma;
    struct registration *registration =
        rma_registration_on(&rdma->registrations, operation->rail->endpoint, rdma->bounce,
                            BOUNCE_BYTES, RDMA_AS_BOUNCE);
    operation->access.local = (struct weft_buffer){.start = rdma->bounce + offset, .size = size};
    operation->access.local_region = registration ? registration->region : NULL;
}

/* Without this get, an unlock or a message on another rail could overtake the puts. It needs no
 * room, since flushes are what makes room. */
static int start_get_behind_puts(struct rma_route *route, struct rma_route_rail *rail)
{
    struct rdma_operation *get;
    TRY(allocate_bounce(&route->window->rdma));
    TRY(rdma_operation_create(route, RDMA_GET, rail, &get));
    place_in_bounce(get, RDMA_BOUNCE_SIZE, 1);
    get->access.remote = route->remote_base;
    get->access.key = rail->key;
    get->is_for_flush = true;
    rail->has_late_puts = false;
    rdma_operation_submit(get);
    return 0;
}

int rma_rdma_start_flush(struct rma_route *route)
{
    for (struct rma_route_rail *rail = route->rails; rail < route->rails + WEFT_RAIL_LIMIT;
         rail++) {
        struct rdma_operation *flush;
        if (!rail->needs_flush)
            continue;
        if (rail->has_late_puts)
            TRY(start_get_behind_puts(route, rail));
        TRY(rdma_operation_create(route, RDMA_FLUSH, rail, &flush));
        rail->needs_flush = false;
        rdma_operation_submit(flush);
    }
    return 0;
}

struct room_wait {
    const struct rma_rdma_state *rdma;
    size_t bounce_bytes;
    uint64_t kept_puts;
};

static bool has_room(const struct room_wait *wait)
{
    return wait->rdma->operations < OPERATION_LIMIT &&
           wait->rdma->bounce_used + wait->bounce_bytes <= RDMA_BOUNCE_SIZE;
}

/* Another thread may have started a put that only a further flush ends. */
static bool has_room_or_new_puts(void *argument)
{
    const struct room_wait *wait = argument;
    return has_room(wait) || wait->rdma->kept_puts != wait->kept_puts;
}

int rdma_make_room(struct rma_route *route, size_t bounce_bytes)
{
    struct window *window = route->window;
    struct room_wait wait = {&window->rdma, bounce_bytes, 0};
    if (bounce_bytes > 0)
        TRY(allocate_bounce(&window->rdma));
    while (UNLIKELY(!has_room(&wait))) {
        LIST_FOR_EACH (link, &window->pending_targets)
            if (pending_target_at(link)->route)
                TRY(rma_rdma_start_flush(pending_target_at(link)->route));
        wait.kept_puts = window->rdma.kept_puts;
        progress_wait(has_room_or_new_puts, rma_describe_rdma_wait, &wait);
    }
    return rma_route_error(route);
}

void rdma_operation_use_bounce(struct rdma_operation *operation, size_t size)
{
    struct rma_rdma_state *rdma = &operation->route->window->rdma;
    place_in_bounce(operation, rdma->bounce_used, size);
    operation->uses_bounce = true;
    rdma->bounce_used += round_up(size, CACHE_LINE);
    rdma->bounce_users++;
}

static int create_atomic(struct rma_route *route, struct weft_atomic atomic, void *result,
                         enum rma_outcome *outcome, struct rdma_operation **made)
{
    TRY(rdma_operation_create(route, RDMA_ATOMIC, route->lock_rail, made));
    (*made)->atomic = atomic;
    (*made)->atomic.previous = &(*made)->previous; /* so that its completion shows it applied */
    (*made)->outcome = outcome;
    *outcome = OUTCOME_PENDING;
    if (result)
        rdma_operation_set_result(*made, bytes_at(result), 0);
    return 0;
}

int rma_rdma_update_data(struct rma_route *route, struct weft_atomic atomic, void *result,
                         enum rma_outcome *outcome)
{
    struct rdma_operation *operation;
    atomic.key = route->lock_rail->key;
    atomic.remote += route->remote_base;
    TRY(create_atomic(route, atomic, result, outcome, &operation));
    route->lock_rail->needs_flush = true;
    rdma_operation_submit(operation);
    return 0;
}

int rma_rdma_update_lock_word(struct rma_route *route, struct weft_atomic atomic,
                              uint64_t *previous, enum rma_outcome *outcome)
{
    struct rdma_operation *operation;
    atomic.key = route->lock_key;
    atomic.remote += route->remote_lock_block;
    TRY(create_atomic(route, atomic, previous, outcome, &operation));
    operation->reports_posting = !previous;
    operation->is_on_lock_block = true;
    rdma_operation_submit(operation);
    return 0;
}

static int create_on_lock_block(struct rma_route *route, enum rdma_operation_kind kind,
                                size_t offset, size_t size, enum rma_outcome *outcome,
                                struct rdma_operation **made)
{
    TRY(rdma_make_room(route, size));
    TRY(rdma_operation_create(route, kind, route->lock_rail, made));
    rdma_operation_use_bounce(*made, size);
    (*made)->access.remote = route->remote_lock_block + offset;
    (*made)->access.key = route->lock_key;
    (*made)->is_on_lock_block = true;
    (*made)->outcome = outcome;
    *outcome = OUTCOME_PENDING;
    return 0;
}

int rma_rdma_write_lock_word(struct rma_route *route, size_t offset, uint64_t value,
                             enum rma_outcome *outcome)
{
    struct rdma_operation *put;
    TRY(create_on_lock_block(route, RDMA_PUT, offset, sizeof value, outcome, &put));
    memcpy(put->access.local.start, &value, sizeof value);
    rdma_operation_submit(put);
    return 0;
}

int rma_rdma_read_lock_block(struct rma_route *route, struct rma_lock_block *copy, size_t size,
                             enum rma_outcome *outcome)
{
    struct rdma_operation *get;
    TRY(create_on_lock_block(route, RDMA_GET, 0, size, outcome, &get));
    rdma_operation_set_result(get, bytes_at(copy), 0);
    rdma_operation_submit(get);
    return 0;
}

int rma_rdma_add_request(struct rma_route *route, struct request *request)
{
    struct rdma_operation *marker;
    TRY(rdma_operation_create(route, RDMA_MARKER, NULL, &marker));
    marker->request = request;
    rdma_operation_submit(marker);
    return 0;
}

struct retirement_wait {
    const struct rma_route *route;
    uint64_t count;
};

static bool are_retired(void *argument)
{
    const struct retirement_wait *wait = argument;
    const struct list *operations = &wait->route->operations;
    return list_is_empty(operations) || operation_at(operations->next)->number >= wait->count;
}

static void wait_for_first(const struct rma_route *route, uint64_t count)
{
    struct retirement_wait wait = {route, count};
    if (!are_retired(&wait))
        progress_wait(are_retired, rma_describe_rdma_wait, &wait);
}

void rma_rdma_await_lock_words(struct rma_route *route)
{
    route->awaited = route->started;
    if (!list_is_empty(&route->operations))
        window_mark_pending(route->window, route->target);
}

void rma_rdma_wait(struct rma_route *route)
{
    wait_for_first(route, route->awaited);
}

static void drop_unflushed(struct rma_route *route)
{
    while (!list_is_empty(&route->unflushed))
        rdma_operation_destroy(operation_at(list_pop(&route->unflushed)));
}

void rma_rdma_drain(struct rma_route *route)
{
    wait_for_first(route, route->started);
    drop_unflushed(route);
}

bool rma_rdma_is_flushed(const struct rma_route *route)
{
    for (int rail = 0; rail < WEFT_RAIL_LIMIT; rail++)
        if (route->rails[rail].needs_flush)
            return false;
    return are_retired(&(struct retirement_wait){route, route->awaited});
}

bool rma_rdma_is_under_way(const struct rma_route *route)
{
    LIST_FOR_EACH (link, &route->operations)
        if (operation_at(link)->kind != RDMA_GET || !operation_at(link)->is_on_lock_block)
            return true;
    return false;
}

void rma_rdma_abandon(struct rma_route *route, int error)
{
    route->error = error;
    LIST_FOR_EACH (link, &route->operations)
        if (operation_at(link)->state == RDMA_POSTED)
            finish(operation_at(link), error);
    advance(route);
    drop_unflushed(route);
}
