/* Tracks an operation from the call that starts it until the program has seen it complete, to find
 * changed send buffers, overlapping receive buffers and leaked requests. */
#include "bootstrap/bootstrap.h"
#include "p2p/calls.h"
#include "p2p/matching/message.h"
#include "tools/check/buffers.h"
#include "tools/check/checksum.h"
#include "tools/check/internal.h"
#include "tools/check/origin_buffers.h"
#include "tools/check/receive_range.h"
#include "tools/check/sender_info.h"

#include <assert.h>
#include <inttypes.h>

/* Attached to every request of which the program has a handle. */
struct tracked_request {
    struct checked_operation operation; /* holds references to its types */
    bool is_active;
    bool has_checksum;
    uint64_t checksum;
    struct receive_range range;
};

static struct pool pool = {
    .item_size = sizeof(struct tracked_request), .initial = 64, .increment = 256};

int source_of_message(const struct message *message)
{
    return object_is_predefined(&message->object) ? WEFT_PROC_NULL : message->entry.source;
}

static bool meets_own_receive(const struct checked_operation *operation)
{
    struct match_queues *queues = &operation->comm->context->queues[CHANNEL_USER];
    return match_first_posted(queues, operation->comm->rank, operation->tag) != NULL;
}

/* This thread's latest send from a device. */
static THREAD_LOCAL struct device_send {
    struct weft_peer *peer;
    const struct sender_info *sender_info;
    const struct check_site *site;
} device_send;

/* If this fails, so does the send. */
void check_resume_send(void)
{
    if (!device_send.peer)
        return;
    receiving_site = device_send.site;
    (void)sender_info_use(device_send.peer, device_send.sender_info);
    device_send.peer = NULL;
}

/* Such a call first waits for a copy, so its message's number is not known yet. */
static bool replaces_device_buffer(const struct checked_operation *operation)
{
    return !span_is_on_host(&operation->sent) &&
           operation->sent.address == operation->received.address;
}

static int label_message(struct checked_operation *operation)
{
    int process = group_process(operation->comm->remote_group, operation->dest);
    if (process >= this_job.size)
        return 0;
    struct weft_peer *peer;
    TRY(peer_get(process, &peer));
    if (UNLIKELY(peer->error))
        return 0; /* the send will say so */
    operation->site->is_ready_send = operation->ready;
    bool held = operation->standard && held_send_is_wanted(operation->site) &&
                !replaces_device_buffer(operation) &&
                !(process == this_job.rank && meets_own_receive(operation));
    const struct sender_info *sender_info =
        sender_info_for(operation->site, operation->sent.type, held);
    if (UNLIKELY(!sender_info))
        return fail_no_memory("checking");
    TRY(sender_info_use(peer, sender_info));
    if (UNLIKELY(!span_is_on_host(&operation->sent)))
        device_send = (struct device_send){peer, sender_info, operation->site};
    return held ? held_send_open(peer, operation->site, operation->tag, &operation->held) : 0;
}

/* A ready send counts as early only if a poll has found it before its receive was posted. */
static void look_for_ready_sends(struct check_site *site)
{
    enum { MOST_POLLS = 16 };
    if (LIKELY(!is_sampled(&site->calls) && !has_seen_ready_send) ||
        !diagnostic_is_wanted(DIAGNOSTIC_READY))
        return;
    for (int polls = 0; polls < MOST_POLLS && progress_poll(site->calls == 1); polls++)
        continue;
}

int check_operation_start(struct checked_operation *operation)
{
    if (!operation->site)
        operation->site = site_here();
    buffer_check(operation->site, &operation->sent, BUFFER_READ);
    buffer_check(operation->site, &operation->received, BUFFER_WRITTEN);
    if (operation->posts_receive)
        look_for_ready_sends(operation->site);
    receiving_site = operation->site;
    operation->held.peer = NULL;
    return operation->comm && operation->sent.type ? label_message(operation) : 0;
}

void check_operation_end(struct checked_operation *operation, int error)
{
    match_acks_flush();
    if (!error && operation->received.type)
        receive_range_check(&operation->received, operation->site);
    if (!operation->held.peer)
        return;
    if (UNLIKELY(error))
        held_send_close(operation->held);
    else
        held_send_wait(operation->held);
}

/* Member by member, for the reason that copy_span gives. */
static ALWAYS_INLINE void copy_operation(struct checked_operation *to,
                                         const struct checked_operation *from)
{
    copy_span(&to->sent, &from->sent);
    copy_span(&to->received, &from->received);
    to->comm = from->comm;
    to->dest = from->dest;
    to->tag = from->tag;
    to->standard = from->standard;
    to->ready = from->ready;
    to->posts_receive = from->posts_receive;
    to->site = from->site;
    to->held.peer = from->held.peer;
    to->held.number = from->held.number;
}

/* NULL after an error, or without memory: the request then goes unchecked. */
static struct tracked_request *attach(const struct checked_operation *operation, int error,
                                      struct request *request)
{
    struct tracked_request *tracked = LIKELY(!error && request) ? pool_take(&pool) : NULL;
    if (UNLIKELY(!tracked))
        return NULL;
    copy_operation(&tracked->operation, operation);
    tracked->is_active = false;
    if (operation->sent.type)
        datatype_retain(operation->sent.type);
    if (operation->received.type)
        datatype_retain(operation->received.type);
    return request->tool_record = tracked;
}

static void activate(struct tracked_request *tracked, struct request *request)
{
    struct checked_operation *operation = &tracked->operation;
    assert(!tracked->is_active);
    tracked->is_active = true;
    tracked->has_checksum =
        operation->sent.type && diagnostic_is_wanted(DIAGNOSTIC_CHANGED) &&
        span_is_on_host(&operation->sent) &&
        !(operation->received.type && spans_alias(operation->sent, operation->received));
    if (tracked->has_checksum)
        tracked->checksum = checksum_of(&operation->sent);
    if (operation->received.type) {
        match_acks_flush();
        receive_range_add(&tracked->range, &operation->received, operation->site);
    }
    if (!operation->held.peer)
        return;
    if (LIKELY(request->complete && !request->status.error))
        held_send_attach(operation->held, request);
    else
        held_send_close(operation->held); /* it waits for its receiver anyway */
}

void check_request(struct checked_operation *operation, int error, struct request *request)
{
    struct tracked_request *tracked = attach(operation, error, request);
    if (LIKELY(tracked))
        activate(tracked, request);
    else if (operation->held.peer)
        held_send_close(operation->held);
}

void check_inactive_request(struct checked_operation *operation, int error, struct request *request)
{
    operation->site = site_here();
    attach(operation, error, request);
}

static COLD void report_change(const struct tracked_request *tracked)
{
    struct check_diagnostic diagnostic;
    char end[LOCATION_TEXT_SIZE];
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_CHANGED, &tracked->operation.site->location, NULL))
        diagnostic_report(&diagnostic,
                          "rank %d changed or freed the send buffer of its %s before %s ended that "
                          "operation; leave the buffer alone until then, or send a copy",
                          this_job.rank, diagnostic.here,
                          call_location_describe(&site_here()->location, end));
}

static void deactivate(struct tracked_request *tracked)
{
    if (tracked->is_active && tracked->operation.received.type)
        receive_range_remove(&tracked->range);
    tracked->is_active = false;
}

static void detach(struct request *request)
{
    struct tracked_request *tracked = request->tool_record;
    assert(!tracked->is_active);
    if (tracked->operation.sent.type)
        datatype_release(tracked->operation.sent.type);
    if (tracked->operation.received.type)
        datatype_release(tracked->operation.received.type);
    request->tool_record = NULL;
    pool_give(&pool, tracked);
}

__attribute__((flatten)) static void reported(struct request *request, bool is_last)
{
    struct tracked_request *tracked = request->tool_record;
    const struct span *sent = &tracked->operation.sent;
    if (tracked->is_active && tracked->has_checksum &&
        UNLIKELY(!span_is_mapped(sent) || checksum_of(sent) != tracked->checksum))
        report_change(tracked);
    if (tracked->is_active && tracked->operation.held.peer)
        held_send_seen_complete(tracked->operation.held);
    if (UNLIKELY(origin_buffer_count > 0))
        origin_buffers_end_request(request, true);
    deactivate(tracked);
    if (is_last) {
        detach(request);
        check_retire_request(request);
    }
}

int checked_start(struct request **request)
{
    struct tracked_request *tracked = (*request)->tool_record;
    if (!tracked || !(*request)->inactive)
        return weft_start(request);
    int error = check_operation_start(&tracked->operation);
    if (error)
        request_set_error_source(*request);
    else if (!(error = weft_start(request)))
        activate(tracked, *request);
    else if (tracked->operation.held.peer)
        held_send_close(tracked->operation.held);
    return error;
}

int checked_startall(int count, struct request **array_of_requests)
{
    for (int i = 0; i < count; i++)
        TRY(checked_start(&array_of_requests[i]));
    return 0;
}

static void stop_holding(const struct tracked_request *tracked)
{
    if (tracked && tracked->is_active && tracked->operation.held.peer)
        held_send_close(tracked->operation.held);
}

int checked_cancel(struct request **request)
{
    stop_holding((*request)->tool_record);
    return weft_cancel(request);
}

int checked_request_free(struct request **request)
{
    struct request *freed = *request;
    origin_buffers_end_request(freed, false);
    if (freed->tool_record) {
        stop_holding(freed->tool_record);
        deactivate(freed->tool_record);
        detach(freed);
        /* The handle of a generalized request is still needed, to complete it. */
        if (!freed->class->dispose)
            check_retire_request(freed);
    }
    return weft_request_free(request);
}

static void report_leaked(struct check_site *site, bool active)
{
    struct check_diagnostic diagnostic;
    if (!diagnostic_begin(&diagnostic, active ? DIAGNOSTIC_REQUESTS : DIAGNOSTIC_HANDLES,
                          &site->location, NULL))
        return;
    diagnostic_report(
        &diagnostic, "rank %d never %s %" PRId64 " request%s from %s; call %s before MPI_Finalize",
        this_job.rank, active ? "completed" : "freed", site->leak_count,
        site->leak_count == 1 ? "" : "s", diagnostic.here,
        active ? "MPI_Wait, after MPI_Cancel if it is not wanted," : "MPI_Request_free");
}

/* NULL unless the program holds the request at the index, in that state. */
static struct check_site *site_of_leaked(uint32_t index, bool active)
{
    const struct request *request = object_find(OBJECT_REQUEST, index);
    const struct tracked_request *tracked = request ? request->tool_record : NULL;
    return tracked && request->inactive != active ? tracked->operation.site : NULL;
}

static void report_all_leaked(bool active)
{
    uint32_t end = object_tables[OBJECT_REQUEST].capacity;
    for (uint32_t index = 0; index < end; index++) {
        struct check_site *site = site_of_leaked(index, active);
        if (site)
            site->leak_count++;
    }
    for (uint32_t index = 0; index < end; index++) {
        struct check_site *site = site_of_leaked(index, active);
        if (site && site->leak_count > 0) {
            report_leaked(site, active);
            site->leak_count = 0;
        }
    }
}

void check_report_leaked_requests(void)
{
    report_all_leaked(true);
    report_all_leaked(false);
}

void check_operations_start(void)
{
    request_reported = reported;
}
