/* Follows an operation from the call that starts it until the program has seen it end. */
#include "bootstrap/bootstrap.h"
#include "p2p/calls.h"
#include "p2p/message.h"
#include "tools/check/checksum.h"
#include "tools/check/footprint.h"
#include "tools/check/parts.h"
#include "tools/check/postmark.h"

#include <inttypes.h>

/* Every request of which the program has a handle has one. */
struct flight {
    struct intent intent; /* holds references to its types */
    bool airborne;
    bool has_checksum;
    uint64_t checksum;
    struct footprint footprint;
};

static struct pool pool = {.item_size = sizeof(struct flight), .initial = 64, .increment = 256};

int source_of_message(const struct message *message)
{
    return object_is_predefined(&message->object) ? WEFT_PROC_NULL : message->arrival.source;
}

static bool meets_own_receive(const struct intent *intent)
{
    struct match_queues *queues = &intent->comm->context->queues[CHANNEL_USER];
    return match_first_posted(queues, intent->comm->rank, intent->tag) != NULL;
}

static int mark_message(struct intent *intent)
{
    int process = group_process(intent->comm->remote_group, intent->dest);
    if (process >= this_job.size)
        return 0;
    struct weft_peer *peer;
    TRY(peer_get(process, &peer));
    if (UNLIKELY(peer->error))
        return 0; /* the send will say so */
    bool held = intent->standard && hold_is_due(intent->site) &&
                !(process == this_job.rank && meets_own_receive(intent));
    const struct sender_info *sender_info = postmark_for(intent->site, intent->sent.type, held);
    if (UNLIKELY(!sender_info))
        return fail_no_memory("checking");
    TRY(postmark_use(peer, sender_info));
    return held ? hold_open(peer, intent->site, intent->tag, &intent->hold) : 0;
}

int check_departure(struct intent *intent)
{
    if (!intent->site)
        intent->site = site_here();
    receiving_site = intent->site;
    intent->hold.peer = NULL;
    return intent->comm && intent->sent.type ? mark_message(intent) : 0;
}

void check_return(struct intent *intent, int error)
{
    receipts_flush();
    if (!error && intent->received.type)
        footprint_probe(intent->received, intent->site);
    if (!intent->hold.peer)
        return;
    if (UNLIKELY(error))
        hold_close(intent->hold);
    else
        hold_await(intent->hold);
}

/* NULL after an error, or without memory: the request then goes unchecked. */
static struct flight *attach(const struct intent *intent, int error, struct request *request)
{
    struct flight *flight = LIKELY(!error && request) ? pool_take(&pool) : NULL;
    if (UNLIKELY(!flight))
        return NULL;
    flight->intent = *intent;
    flight->airborne = false;
    if (intent->sent.type)
        datatype_retain(intent->sent.type);
    if (intent->received.type)
        datatype_retain(intent->received.type);
    return request->tool_record = flight;
}

static void take_off(struct flight *flight, struct request *request)
{
    struct intent *intent = &flight->intent;
    flight->airborne = true;
    flight->has_checksum =
        intent->sent.type && finding_is_wanted(FINDING_CHANGED) &&
        !(intent->received.type && spans_collide(intent->sent, intent->received));
    if (flight->has_checksum)
        flight->checksum = checksum_of(intent->sent);
    if (intent->received.type) {
        receipts_flush();
        footprint_claim(&flight->footprint, intent->received, intent->site);
    }
    if (!intent->hold.peer)
        return;
    if (LIKELY(request->complete && !request->status.error))
        hold_request(intent->hold, request);
    else
        hold_close(intent->hold); /* it waits for its receiver anyway */
}

void check_request(struct intent *intent, int error, struct request *request)
{
    struct flight *flight = attach(intent, error, request);
    if (LIKELY(flight))
        take_off(flight, request);
    else if (intent->hold.peer)
        hold_close(intent->hold);
}

void check_idle_request(struct intent *intent, int error, struct request *request)
{
    intent->site = site_here();
    attach(intent, error, request);
}

static COLD void report_change(const struct flight *flight)
{
    struct finding finding;
    char end[PLACE_TEXT_SIZE];
    if (finding_begin(&finding, FINDING_CHANGED, &flight->intent.site->place, NULL))
        finding_report(&finding,
                       "rank %d changed or freed the send buffer of its %s before %s ended that "
                       "operation; leave the buffer alone until then, or send a copy",
                       this_job.rank, finding.here, place_describe(&site_here()->place, end));
}

static void land(struct flight *flight)
{
    if (flight->airborne && flight->intent.received.type)
        footprint_release(&flight->footprint);
    flight->airborne = false;
}

static void detach(struct request *request)
{
    struct flight *flight = request->tool_record;
    if (flight->intent.sent.type)
        datatype_release(flight->intent.sent.type);
    if (flight->intent.received.type)
        datatype_release(flight->intent.received.type);
    request->tool_record = NULL;
    pool_give(&pool, flight);
}

__attribute__((flatten)) static void reported(struct request *request, bool is_last)
{
    struct flight *flight = request->tool_record;
    struct span sent = flight->intent.sent;
    if (flight->airborne && flight->has_checksum &&
        UNLIKELY(!span_is_mapped(sent) || checksum_of(sent) != flight->checksum))
        report_change(flight);
    if (flight->airborne && flight->intent.hold.peer)
        hold_pass(flight->intent.hold);
    land(flight);
    if (is_last) {
        detach(request);
        handle_retire_request(request);
    }
}

int checked_start(struct request **request)
{
    struct flight *flight = (*request)->tool_record;
    if (!flight || !(*request)->inactive)
        return weft_start(request);
    int error = check_departure(&flight->intent);
    if (error)
        request_blame(*request);
    else if (!(error = weft_start(request)))
        take_off(flight, *request);
    else if (flight->intent.hold.peer)
        hold_close(flight->intent.hold);
    return error;
}

int checked_startall(int count, struct request **array_of_requests)
{
    for (int i = 0; i < count; i++)
        TRY(checked_start(&array_of_requests[i]));
    return 0;
}

static void stop_holding(const struct flight *flight)
{
    if (flight && flight->airborne && flight->intent.hold.peer)
        hold_close(flight->intent.hold);
}

int checked_cancel(struct request **request)
{
    stop_holding((*request)->tool_record);
    return weft_cancel(request);
}

int checked_request_free(struct request **request)
{
    struct request *freed = *request;
    if (freed->tool_record) {
        stop_holding(freed->tool_record);
        land(freed->tool_record);
        detach(freed);
        /* The handle of a generalized request is still needed, to complete it. */
        if (!freed->class->dispose)
            handle_retire_request(freed);
    }
    return weft_request_free(request);
}

static void report_left(struct site *site, bool active)
{
    struct finding finding;
    if (!finding_begin(&finding, active ? FINDING_REQUESTS : FINDING_HANDLES, &site->place, NULL))
        return;
    finding_report(&finding,
                   "rank %d never %s %" PRId64 " request%s from %s; call %s before MPI_Finalize",
                   this_job.rank, active ? "completed" : "freed", site->tally,
                   site->tally == 1 ? "" : "s", finding.here,
                   active ? "MPI_Wait, after MPI_Cancel if it is not wanted," : "MPI_Request_free");
}

/* NULL unless the program holds the request at the index, in that state. */
static struct site *site_of_left(uint32_t index, bool active)
{
    const struct request *request = object_find(OBJECT_REQUEST, index);
    const struct flight *flight = request ? request->tool_record : NULL;
    return flight && request->inactive != active ? flight->intent.site : NULL;
}

static void report_all_left(bool active)
{
    uint32_t end = object_tables[OBJECT_REQUEST].capacity;
    for (uint32_t index = 0; index < end; index++) {
        struct site *site = site_of_left(index, active);
        if (site)
            site->tally++;
    }
    for (uint32_t index = 0; index < end; index++) {
        struct site *site = site_of_left(index, active);
        if (site && site->tally > 0) {
            report_left(site, active);
            site->tally = 0;
        }
    }
}

void flights_report_left(void)
{
    report_all_left(true);
    report_all_left(false);
}

void flights_start(void)
{
    request_reported = reported;
}
