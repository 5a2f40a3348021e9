/* Operations. UCX may call back from within any call, so those that it finishes are only listed,
 * and Weft is told at the end of a poll. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>

/* Added to an operation's count of requests until it is started, as one may end before the call
 * that made it has returned. */
enum { STARTING = 2 };

static struct ucx_operation **free_list(struct ucx_instance *instance, enum ucx_operation_type type)
{
    return type == OPERATION_FRAME ? &instance->free_frames : &instance->free_others;
}

struct ucx_operation *ucx_operation_take(struct ucx_instance *instance,
                                         enum ucx_operation_type type)
{
    enum { ALIGNMENT = _Alignof(struct ucx_operation) };
    struct ucx_operation **list = free_list(instance, type), *operation = *list;
    size_t size = sizeof *operation + (type == OPERATION_FRAME ? ucx.frame_limit : 0);
    if (operation)
        *list = operation->next;
    else if (!(operation =
                   aligned_alloc(ALIGNMENT, (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT)))
        return NULL;
    *operation = (struct ucx_operation){.type = type, .instance = instance, .requests = STARTING};
    return operation;
}

void ucx_operation_release(struct ucx_operation *operation)
{
    struct ucx_operation **list = free_list(operation->instance, operation->type);
    if (operation->pinned)
        ucp.mem_unmap(operation->instance->context, operation->pinned);
    free(operation->heap);
    operation->next = *list;
    *list = operation;
}

static void free_all(struct ucx_operation *operation)
{
    for (struct ucx_operation *next; operation; operation = next) {
        next = operation->next;
        free(operation);
    }
}

void ucx_operations_free(struct ucx_instance *instance)
{
    free_all(instance->free_frames);
    free_all(instance->free_others);
    free(instance->reserved);
}

static void on_request_end(void *request, ucs_status_t status, void *argument)
{
    struct ucx_operation *operation = argument;
    struct ucx_instance *instance = operation->instance;
    ucp.request_free(request);
    if (status != UCS_OK)
        operation->status = status;
    if (status != UCS_OK && operation->link)
        ucx_link_fail(operation->link, status);
    if (--operation->requests > 0)
        return;
    *(instance->finished ? instance->finished_end : &instance->finished) = operation;
    instance->finished_end = &operation->next_finished;
}

void ucx_operation_on_receive(void *request, ucs_status_t status, size_t size, void *operation)
{
    (void)size;
    on_request_end(request, status, operation);
}

ucp_request_param_t ucx_operation_parameters(struct ucx_operation *operation)
{
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_FLAGS | (operation->pinned ? UCP_OP_ATTR_FIELD_MEMH : 0),
        .memh = operation->pinned,
        .cb.send = on_request_end,
        .user_data = operation};
}

void ucx_operation_add_request(struct ucx_operation *operation, ucs_status_ptr_t answer)
{
    if (UCS_PTR_IS_PTR(answer))
        operation->requests++;
    else if (answer)
        operation->status = UCS_PTR_STATUS(answer);
}

static void count(const struct ucx_operation *operation, int change)
{
    struct ucx_instance *instance = operation->instance;
    enum ucx_operation_type type = operation->type;
    instance->unfinished += change;
    instance->closing += type == OPERATION_CLOSE ? change : 0;
}

static void count_for_link(const struct ucx_operation *operation, int change)
{
    enum ucx_operation_type type = operation->type;
    if (type != OPERATION_OFFER && type != OPERATION_OFFERED)
        operation->instance->in_transit += change;
    operation->link->frames_in_ucx += type == OPERATION_FRAME ? change : 0;
    operation->link->sends_in_ucx += type == OPERATION_SEND ? change : 0;
}

void ucx_operation_attach(struct ucx_operation *operation, struct ucx_link *link)
{
    operation->link = link;
    count(operation, 1);
    if (!link)
        return;
    count_for_link(operation, 1);
    operation->place = &link->operations;
    if ((operation->next = link->operations))
        operation->next->place = &operation->next;
    link->operations = operation;
}

static void unlink_operation(struct ucx_operation *operation)
{
    if (!operation->link)
        return;
    count_for_link(operation, -1);
    if ((*operation->place = operation->next))
        operation->next->place = operation->place;
    operation->link = NULL;
}

void ucx_operation_detach(struct ucx_operation *operation)
{
    count(operation, -1);
    unlink_operation(operation);
}

static void take_result(const struct ucx_operation *operation, struct ucx_link *link)
{
    if (operation->type == OPERATION_RECEIVE || operation->type == OPERATION_ACCEPT)
        ucx_receive_end(operation, link);
    else if (operation->type == OPERATION_ATOMIC && operation->atomic.previous)
        *operation->atomic.previous = operation->size == sizeof(uint32_t)
                                          ? operation->atomic.result.narrow
                                          : operation->atomic.result.wide;
}

enum weft_result ucx_operation_start(struct ucx_operation *operation, struct ucx_link *link)
{
    if (link && operation->status != UCS_OK)
        ucx_link_fail(link, operation->status);
    if ((operation->requests -= STARTING) > 0) {
        ucx_operation_attach(operation, link);
        if (link && !link->is_watched)
            ucx_watch(link);
        return WEFT_PENDING;
    }
    bool succeeded = operation->status == UCS_OK;
    if (succeeded)
        take_result(operation, link);
    ucx_operation_release(operation);
    return succeeded ? WEFT_DONE : WEFT_FAILED;
}

void ucx_operations_abandon(struct ucx_link *link, bool fail)
{
    for (struct ucx_operation *operation; (operation = link->operations);) {
        unlink_operation(operation);
        /* Weft may still name it, and releasing it would tell the sender that the data has come. */
        if (operation->type == OPERATION_OFFERED) {
            operation->next = operation->instance->lost_offers;
            operation->instance->lost_offers = operation;
        }
        if (fail && operation->completion)
            operation->completion->complete(operation->completion, false);
    }
}

void ucx_operations_finish(struct ucx_instance *instance)
{
    for (struct ucx_operation *operation; (operation = instance->finished);) {
        instance->finished = operation->next_finished;
        struct ucx_link *link = operation->link;
        struct weft_completion *completion = link ? operation->completion : NULL;
        bool succeeded = link && operation->status == UCS_OK && !operation->is_declined;
        ucx_operation_detach(operation);
        if (succeeded)
            take_result(operation, link);
        ucx_operation_release(operation);
        if (completion)
            completion->complete(completion, succeeded);
    }
}
