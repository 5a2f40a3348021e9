#include "tools/check/conflicts.h"

#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "p2p/matching/context.h"
#include "rma/window.h"
#include "tools/check/block_signature.h"
#include "tools/check/checksum.h"
#include "tools/check/diagnostic.h"

#include <inttypes.h>

enum { LOG_LENGTH = 256, RUNS_PER_ACCESS = 8 };

static uint8_t access_kind;

/* One run of bytes that an access touches. Targets get it as it is. */
struct access_run {
    struct context_id window; /* as the rank that compares it knows its communicator */
    uint64_t epoch;           /* the number of the fence, or else the target's rank */
    int64_t start, end;       /* in the target's part */
    uint64_t data;            /* the checksum of what a put stores; 0 if it is unknown */
    uint32_t sender_info;
    uint16_t writes, is_atomic;
};

static struct access_log {
    struct logged_run {
        struct access_run run;
        int origin;
        const struct sender_info *sender_info;
    } items[LOG_LENGTH];
    size_t count, replaced; /* when it is full, they are replaced in turn */
} fenced_accesses, own_accesses;

static bool is_same_context(struct context_id one, struct context_id other)
{
    return one.slot == other.slot && one.generation == other.generation;
}

/* Two puts of the same data leave no doubt about the result. */
static bool conflict(const struct access_run *one, const struct access_run *other)
{
    if (one->start >= other->end || other->start >= one->end || one->epoch != other->epoch ||
        !is_same_context(one->window, other->window))
        return false;
    bool is_repeat = one->data && one->data == other->data && one->start == other->start &&
                     one->end == other->end;
    return (one->writes || other->writes) && !(one->is_atomic && other->is_atomic) && !is_repeat;
}

static COLD void report(const struct logged_run *one, const struct logged_run *other, int target,
                        const char *remedy)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_CONFLICTS, &one->sender_info->location,
                         &other->sender_info->location))
        diagnostic_report(&diagnostic,
                          "rank %d's %s and rank %d's %s both access byte %" PRId64 " of rank %d's "
                          "window in one epoch, so the result is undefined; %s between them, or "
                          "use accumulate calls for both",
                          one->origin, diagnostic.here, other->origin, diagnostic.there,
                          MAX(one->run.start, other->run.start), target, remedy);
}

static void compare_and_log(struct access_log *log, const struct logged_run *added, int target)
{
    for (size_t i = 0; i < log->count; i++) {
        if (UNLIKELY(conflict(&log->items[i].run, &added->run))) {
            report(&log->items[i], added, target,
                   log == &fenced_accesses ? "call MPI_Win_fence" : "flush or end the epoch");
            break;
        }
    }
    log->items[log->count < LOG_LENGTH ? log->count++ : log->replaced++ % LOG_LENGTH] = *added;
}

static int handle_access(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)header;
    struct logged_run logged = {.origin = peer->process};
    if (peer->process >= this_job.size || size != sizeof logged.run)
        return am_malformed(peer, "an impossible record of an access");
    memcpy(&logged.run, data, size);
    logged.sender_info = sender_info_of(peer->process, logged.run.sender_info);
    if (logged.sender_info)
        compare_and_log(&fenced_accesses, &logged, this_job.rank);
    return 0;
}

/* A failure to send is ignored, since the fence is about to report it. */
static void tell_target(const struct logged_run *logged, int process)
{
    struct weft_peer *peer;
    if (process == this_job.rank)
        compare_and_log(&fenced_accesses, logged, process);
    else if (process < this_job.size && block_signature_may_go_to(process) &&
             peer_get(process, &peer) == 0 && sender_info_define(peer, logged->sender_info) == 0)
        am_send(peer, access_kind, &(uint32_t){0},
                &(struct am_payload){.buffer = &logged->run, .size = sizeof logged->run}, 0);
}

static struct access_run describe(const struct checked_access *access)
{
    struct access_run run = {.writes = access->origin.type != NULL, .is_atomic = access->is_atomic};
    if (run.writes && !run.is_atomic && span_is_on_host(&access->origin))
        run.data = checksum_of(&access->origin) << 1 | 1;
    return run;
}

/* Its first runs; returns how many. */
static int list_runs(const struct checked_access *access, const struct rma_peer *target,
                     struct iovec runs[RUNS_PER_ACCESS])
{
    int64_t size = span_bytes(access->origin.type ? access->origin : access->target);
    uintptr_t unit = access->window->flavor == WEFT_WIN_FLAVOR_DYNAMIC ? 1 : target->unit;
    int count = size > 0 ? RUNS_PER_ACCESS : 0;
    if (count > 0)
        datatype_to_iovec(access->target.type, (void *)(access->target.address * unit), 0, size,
                          runs, &count);
    return count;
}

void conflicts_add(const struct checked_access *access, struct check_site *site)
{
    const struct window *window = access->window;
    const struct rma_peer *target = window_known_peer(window, access->rank);
    struct logged_run logged = {describe(access), this_job.rank,
                                sender_info_for(site, datatype_predefined(WEFT_BYTE), false)};
    if (!logged.sender_info)
        return;
    bool is_fenced = target->epoch == EPOCH_NONE;
    logged.run.sender_info = logged.sender_info->id;
    logged.run.epoch = is_fenced ? window->fences : (uint64_t)access->rank;
    logged.run.window =
        is_fenced ? comm_context_of(window->comm, access->rank) : window->comm->context->id;
    struct iovec runs[RUNS_PER_ACCESS];
    for (int i = 0, count = list_runs(access, target, runs); i < count; i++) {
        logged.run.start = (int64_t)runs[i].iov_base;
        logged.run.end = logged.run.start + (int64_t)runs[i].iov_len;
        if (is_fenced)
            tell_target(&logged, rma_peer_process(window, target));
        else
            compare_and_log(&own_accesses, &logged, rma_peer_process(window, target));
    }
}

void conflicts_complete(const struct window *window, int rank)
{
    for (size_t i = own_accesses.count; i-- > 0;) {
        const struct access_run *run = &own_accesses.items[i].run;
        if (is_same_context(run->window, window->comm->context->id) &&
            (rank == WEFT_ANY_SOURCE || run->epoch == (uint64_t)rank))
            own_accesses.items[i] = own_accesses.items[--own_accesses.count];
    }
}

void conflicts_init(void)
{
    access_kind =
        am_register((struct am_handler){.header_size = sizeof(uint32_t),
                                        .ordered = true,
                                        .may_be_lost = true,
                                        .handle = parameters.check ? handle_access : NULL});
}
