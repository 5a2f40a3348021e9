#include "tools/check/origin_buffers.h"

#include "bootstrap/bootstrap.h"
#include "rma/window.h"
#include "tools/check/checksum.h"
#include "tools/check/diagnostic.h"
#include "tools/check/receive_range.h"

enum { BUFFER_LIMIT = 64, PREFIX_SIZE = 64 };

enum origin_state {
    STEADY,     /* it must keep its checksum */
    AWAITED,    /* data is on its way, so each byte must be the old one or the new one */
    COMPLETING, /* the same, and the call that waits for the data has begun */
    EXCUSED,    /* it is also another access's result, which is harmless if nobody reads it */
};

static struct origin_buffer {
    const struct window *window;
    int rank;
    enum origin_state state;
    const struct request *request;
    struct address_interval bounds;
    struct span span; /* holds a reference to its type */
    const struct check_site *site;
    const void *completer; /* stands for the thread that is in that call */
    uint64_t checksum;
    char at_start[PREFIX_SIZE], at_completion[PREFIX_SIZE];
} buffers[BUFFER_LIMIT];

size_t origin_buffer_count;

/* Of the latest access since a completion, which may not have been sampled. */
static struct address_interval latest_result;

static struct address_interval bounds_of(const struct span *span)
{
    int64_t low = span->type->true_lower_bound, size = span_bytes(*span);
    if (!span->type->contiguous && !datatype_span(span->type, span->count, &low, &size))
        size = 0;
    return (struct address_interval){span->address + low, span->address + low + size};
}

static bool meet(struct address_interval one, struct address_interval other)
{
    return one.low < other.high && other.low < one.high;
}

/* Returns its size. */
static int64_t copy_prefix(const struct span *span, char prefix[PREFIX_SIZE])
{
    int64_t size = MIN(span_bytes(*span), PREFIX_SIZE);
    datatype_pack(span->type, (void *)span->address, 0, prefix, size);
    return size;
}

static void watch(const struct checked_access *access, const struct span *span,
                  const struct check_site *site, enum origin_state state)
{
    if (origin_buffer_count == BUFFER_LIMIT || span_bytes(*span) == 0 || !span_is_on_host(span))
        return;
    struct origin_buffer *buffer = &buffers[origin_buffer_count++];
    *buffer = (struct origin_buffer){access->window,  access->rank, state,       access->request,
                                     bounds_of(span), *span,        .site = site};
    datatype_retain(span->type);
    if (state == STEADY)
        buffer->checksum = checksum_of(span);
    else if (state == AWAITED)
        copy_prefix(span, buffer->at_start);
}

/* Returns whether another access uses some of that memory. */
static bool excuse_others(struct address_interval result)
{
    bool is_shared = meet(result, latest_result);
    latest_result = result;
    for (size_t i = 0; i < origin_buffer_count; i++) {
        if (meet(result, buffers[i].bounds)) {
            buffers[i].state = EXCUSED;
            is_shared = true;
        }
    }
    return is_shared;
}

/* Once a fence has ended for others, they may change the window's memory. */
static bool is_in_window(const struct window *window, struct address_interval bounds)
{
    uintptr_t base = (uintptr_t)window->self.base;
    return window->flavor == WEFT_WIN_FLAVOR_DYNAMIC
               ? window->regions != NULL
               : meet(bounds, (struct address_interval){base, base + window->self.size});
}

static enum origin_state state_of_result(const struct checked_access *access)
{
    const struct rma_peer *target = window_known_peer(access->window, access->rank);
    if (access->request ? access->request->complete : !target->pending_link.next)
        return STEADY;
    return access->request || is_in_window(access->window, bounds_of(&access->result)) ? EXCUSED
                                                                                       : AWAITED;
}

void origin_buffers_add(const struct checked_access *access, struct check_site *site,
                        bool is_sampled)
{
    if (!diagnostic_is_wanted(DIAGNOSTIC_CHANGED))
        return;
    if (is_sampled && access->origin.type)
        watch(access, &access->origin, site, STEADY);
    if (!access->result.type)
        return;
    bool is_shared = excuse_others(bounds_of(&access->result));
    if (is_sampled && !is_shared)
        watch(access, &access->result, site, state_of_result(access));
}

static COLD void report(const struct origin_buffer *buffer)
{
    struct check_diagnostic diagnostic;
    char end[LOCATION_TEXT_SIZE];
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_CHANGED, &buffer->site->location, NULL))
        diagnostic_report(&diagnostic,
                          "rank %d changed or freed the buffer of its %s before %s completed that "
                          "operation; leave the buffer alone until then, or use a copy",
                          this_job.rank, diagnostic.here,
                          call_location_describe(&site_here()->location, end));
}

static void forget(struct origin_buffer *buffer)
{
    datatype_release(buffer->span.type);
    *buffer = buffers[--origin_buffer_count];
}

static void finish(struct origin_buffer *buffer)
{
    if (buffer->state == STEADY &&
        (!span_is_mapped(&buffer->span) || checksum_of(&buffer->span) != buffer->checksum))
        report(buffer);
    forget(buffer);
}

void origin_buffers_begin_completion(const struct window *window, int rank)
{
    latest_result = (struct address_interval){0};
    for (size_t i = origin_buffer_count; i-- > 0;) {
        struct origin_buffer *buffer = &buffers[i];
        if (buffer->window != window || (rank != WEFT_ANY_SOURCE && buffer->rank != rank))
            continue;
        if (buffer->state == AWAITED) {
            buffer->state = COMPLETING;
            buffer->completer = &current_call;
            copy_prefix(&buffer->span, buffer->at_completion);
        } else {
            finish(buffer);
        }
    }
}

static bool had_foreign_bytes(const struct origin_buffer *buffer)
{
    char data[PREFIX_SIZE];
    for (int64_t i = copy_prefix(&buffer->span, data); i-- > 0;)
        if (buffer->at_completion[i] != buffer->at_start[i] && buffer->at_completion[i] != data[i])
            return true;
    return false;
}

void origin_buffers_end_completion(const struct window *window, int error)
{
    for (size_t i = origin_buffer_count; i-- > 0;) {
        struct origin_buffer *buffer = &buffers[i];
        if (buffer->window != window || buffer->state != COMPLETING ||
            buffer->completer != &current_call)
            continue;
        if (!error && had_foreign_bytes(buffer))
            report(buffer);
        forget(buffer);
    }
}

void origin_buffers_forget(const struct window *window)
{
    for (size_t i = origin_buffer_count; i-- > 0;)
        if (!window || buffers[i].window == window)
            forget(&buffers[i]);
}

void origin_buffers_end_request(const struct request *request, bool is_complete)
{
    for (size_t i = origin_buffer_count; i-- > 0;) {
        if (buffers[i].request == request && is_complete)
            finish(&buffers[i]);
        else if (buffers[i].request == request)
            buffers[i].request = NULL;
    }
}
