#include "p2p/request/request.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"

static int assign_index(void *item)
{
    struct request *request = item;
    TRY(object_register(OBJECT_REQUEST, &request->object));
    request->object.references = 0;
    return 0;
}

struct pool request_pool = {
    .item_size = sizeof(struct request),
    .link_offset = offsetof(struct request, state),
    .prepare = assign_index,
};

uint64_t failed_requests;
const void *receiving_site;
void (*request_reported)(struct request *request, bool is_last);
static struct list freed = LIST_EMPTY(freed);

static struct {
    struct request *request;
    bool retired; /* it is kept only so that its owner stays alive */
    bool unreported;
} blamed;

void requests_start(void)
{
    request_pool.initial = (size_t)parameters.requests_initial;
    request_pool.increment = (size_t)parameters.requests_increment;
}

bool request_is_complete(void *request)
{
    return ((struct request *)request)->complete;
}

void request_abort_if_failed(const struct request *request)
{
    if (!request->status.error || is_ft_error(request->status.error))
        return;
    char detail[ERROR_DETAIL_SIZE];
    error_detail(request->status.error, detail);
    log_line(
        "a freed or buffered operation failed, and no call can return that, so the job ends: %s",
        detail);
    bootstrap_abort(1);
}

static enum task_outcome destroy_freed(struct task *task)
{
    (void)task;
    while (!list_is_empty(&freed)) {
        struct request *request = CONTAINER_OF(freed.next, struct request, key_link);
        list_remove(&request->key_link);
        request_destroy_or_keep(request);
    }
    return TASK_FINISHED;
}

static struct task destroy_task = {.run = destroy_freed, .calls_program = true};

NOINLINE void request_destroy_later(struct request *request)
{
    request_abort_if_failed(request);
    list_append(&freed, &request->key_link);
    progress_defer(&destroy_task);
}

void request_set_error_source(struct request *request)
{
    struct request *earlier = blamed.retired ? blamed.request : NULL;
    blamed.request = request;
    blamed.retired = false;
    blamed.unreported = request != NULL;
    if (earlier)
        request_destroy(earlier);
}

struct object *request_errhandler_owner(enum object_kind *kind)
{
    struct object *owner = blamed.unreported ? blamed.request->owner : NULL;
    *kind = owner ? blamed.request->owner_kind : OBJECT_COMM;
    blamed.unreported = false;
    return owner;
}

void request_destroy_or_keep(struct request *request)
{
    if (UNLIKELY(request == blamed.request)) {
        blamed.retired = true;
        request->object.references = 0;
    } else {
        request_destroy(request);
    }
}

void requests_collect(void)
{
    destroy_freed(&destroy_task);
    request_set_error_source(NULL);
}
