/* Starting, stopping, polling and sleeping. */
#include "ucx.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    CACHE_LINE_PAIR = 128,
    LONGEST_SLEEP_MILLISECONDS = 1000, /* UCX looks for dead peers only as it is polled */
    CLOSING_MILLISECONDS = 200,        /* a peer that has exited never confirms */
    /* With Weft's header and UCX's, these fit the 8256 bytes of a segment on InfiniBand and in
     * shared memory, and the 64 KiB that UCX reads from a socket. */
    FRAME_LIMIT = 8192,
    TCP_FRAME_LIMIT = 65536 - 128,
    PINNED_MEBIBYTES = 256, /* for an instance, which pins about 95 on two ports while it is idle */
};

struct ucx_process ucx;
static int instance_count; /* that have started; they do so one at a time */

static bool ucx_open(const struct weft_host *host, bool requested, char reason[WEFT_REASON_SIZE])
{
    ucx =
        (struct ucx_process){.host = host, .timeout = 1000 * host->parameter_number("ucx_timeout")};
    instance_count = 0;
    ucx.has_nic = ucx_nics_are_present(reason);
    if (!requested && !ucx.has_nic)
        return false;
    if (!requested && host->host_count == 1) {
        snprintf(reason, WEFT_REASON_SIZE, "the job is on one host");
        return false;
    }
    return true;
}

static void ucx_close(void)
{
    if (ucx.fills_directly)
        ucp.dt_destroy(ucx.frame_type);
    if (ucx.config)
        ucp.config_release(ucx.config);
}

static bool open_sleep_set(struct ucx_instance *instance)
{
    struct epoll_event readable = {.events = EPOLLIN};
    return (instance->sleep_set = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
           (instance->sleep_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
           epoll_ctl(instance->sleep_set, EPOLL_CTL_ADD, instance->sleep_timer, &readable) == 0;
}

static void adapt_to_devices(const struct ucx_instance *first)
{
    ucx_nics_note(first);
    ucx.frame_limit = ucx.has_only_tcp ? TCP_FRAME_LIMIT : FRAME_LIMIT;
    ucx.eager_limit = (size_t)ucx.host->parameter_number("ucx_eager_limit");
    if (!ucx.has_only_tcp) /* there UCX packs in small pieces, and each costs a system call */
        ucx_direct_fill_start();
}

static bool has_started(ucs_status_t status, const char *advice, char reason[WEFT_REASON_SIZE])
{
    if (status != UCS_OK)
        snprintf(reason, WEFT_REASON_SIZE, "UCX did not start: %s; %s", ucp.status_string(status),
                 advice);
    return status == UCS_OK;
}

/* UCX pins its buffers only once it is in use. If it cannot, it logs errors for ever. */
static bool has_locked_memory(const struct ucx_instance *instance, char reason[WEFT_REASON_SIZE])
{
    size_t mebibytes = PINNED_MEBIBYTES * (size_t)(instance_count + 1);
    if (ucx_may_pin(instance, mebibytes << 20))
        return true;
    snprintf(reason, WEFT_REASON_SIZE, "UCX needs `ulimit -l` to allow %zu MiB", mebibytes);
    return false;
}

static bool start(struct ucx_instance *instance, char reason[WEFT_REASON_SIZE])
{
    bool is_first = instance->base.number == 0;
    if (is_first && !ucx_library_load(reason))
        return false;
    if (!open_sleep_set(instance)) {
        snprintf(reason, WEFT_REASON_SIZE, "it could not start: %s", strerror(errno));
        return false;
    }
    if (!has_started(ucx_context_open(instance),
                     "check UCX_TLS and UCX_NET_DEVICES against `ucx_info -d`", reason))
        return false;
    if (is_first)
        adapt_to_devices(instance);
    if (!has_locked_memory(instance, reason))
        return false;
    ucs_status_t status = ucx_worker_open(instance);
    if (status == UCS_OK && !ucx_set_handlers(instance))
        status = UCS_ERR_NO_MEMORY;
    if (!has_started(status, "check the NIC, and that `ulimit -l` is large", reason))
        return false;
    instance_count++;
    if (!is_first)
        return true;
    ucx.offload_traits = ucx_nics_offload_traits(instance);
    if (ucx_library_has_thread())
        ucx.host->note_thread();
    return true;
}

static void free_instance(struct ucx_instance *instance)
{
    ucx_worker_close(instance);
    ucx_operations_free(instance);
    free(instance->links);
    if (instance->sleep_set >= 0)
        close(instance->sleep_set);
    if (instance->sleep_timer >= 0)
        close(instance->sleep_timer);
    free(instance);
}

static struct weft_instance *ucx_open_instance(const struct weft_instance *base,
                                               char reason[WEFT_REASON_SIZE])
{
    size_t size = (sizeof(struct ucx_instance) / CACHE_LINE_PAIR + 1) * CACHE_LINE_PAIR;
    struct ucx_instance *instance = aligned_alloc(CACHE_LINE_PAIR, size);
    if (!instance) {
        snprintf(reason, WEFT_REASON_SIZE, "it could not start: %s", strerror(errno));
        return NULL;
    }
    *instance = (struct ucx_instance){.base = *base, .sleep_set = -1, .sleep_timer = -1};
    struct ucx_shield shield = ucx_shield_begin();
    bool is_open = start(instance, reason);
    ucx_shield_end(&shield);
    if (!is_open) {
        int cause = errno;
        free_instance(instance);
        errno = cause;
        return NULL;
    }
    ucx_hellos_enter(instance);
    /* Peers wait for our hellos and acks, so we must answer while the program computes. */
    ucx.host->keep_watch(&instance->base);
    return &instance->base;
}

static void ucx_close_instance(struct weft_instance *base)
{
    /* UCX cannot destroy a worker that has requests, so that is left to the process's exit. */
    static struct ucx_instance *volatile left_open[WEFT_INSTANCE_LIMIT];
    struct ucx_instance *instance = ucx_instance_of(base);
    ucx_is_quiet = true; /* it would report each peer that has gone first */
    for (int64_t end = ucx_milliseconds() + CLOSING_MILLISECONDS;
         instance->closing > 0 && ucx_milliseconds() < end;) {
        if (!ucp.worker_progress(instance->worker))
            sched_yield();
        ucx_operations_finish(instance);
    }
    ucx_operations_finish(instance);
    ucx_hellos_leave(instance);
    if (instance->unfinished == 0)
        free_instance(instance);
    else
        left_open[base->number] = instance;
    (void)left_open;
}

static size_t ucx_write_address(struct weft_instance *first, void *address, size_t room)
{
    const struct ucx_instance *instance = ucx_instance_of(first);
    if (instance->address_size <= room)
        memcpy(address, instance->address, instance->address_size);
    return instance->address_size;
}

static bool ucx_poll(struct weft_instance *base, bool thorough)
{
    struct ucx_instance *instance = ucx_instance_of(base);
    bool happened = ucp.worker_progress(instance->worker) > 0;
    if (instance->finished) {
        ucx_operations_finish(instance);
        happened = true;
    }
    if (UNLIKELY(instance->hellos ||
                 atomic_load_explicit(&instance->passed_on, memory_order_relaxed)))
        happened |= ucx_hellos_handle(instance);
    if (UNLIKELY(instance->has_errors)) {
        ucx_report_errors(instance);
        happened = true;
    }
    if (UNLIKELY(thorough) && instance->watched)
        ucx_review(instance);
    instance->was_busy &= !happened;
    return happened;
}

static enum weft_result ucx_arm(struct weft_instance *base, int *descriptor)
{
    struct ucx_instance *instance = ucx_instance_of(base);
    *descriptor = instance->sleep_set;
    long limit = instance->watched ? REVIEW_MILLISECONDS : LONGEST_SLEEP_MILLISECONDS;
    struct itimerspec once = {.it_value = {limit / 1000, limit % 1000 * 1000000}};
    timerfd_settime(instance->sleep_timer, 0, &once, NULL);
    if (instance->finished || instance->has_errors || instance->passed_on)
        return WEFT_AGAIN;
    /* UCX also refuses to sleep for as long as a peer's queue is full. */
    bool was_busy = instance->was_busy;
    instance->was_busy = ucp.worker_arm(instance->worker) != UCS_OK;
    if (instance->was_busy)
        return was_busy ? WEFT_PENDING : WEFT_AGAIN;
    /* Not all of its transports tell when they have room again. */
    return instance->hellos || instance->in_transit > 0 ? WEFT_PENDING : WEFT_DONE;
}

__attribute__((visibility("default"))) const struct weft_transport weft_transport = {
    .version = WEFT_TRANSPORT_VERSION,
    .name = "ucx",
    .priority = 40,
    .instance_limit = WEFT_INSTANCE_LIMIT,
    .open = ucx_open,
    .close = ucx_close,
    .open_instance = ucx_open_instance,
    .close_instance = ucx_close_instance,
    .list_nics = ucx_nics_list,
    .address = ucx_write_address,
    .reach = ucx_reach,
    .connect = ucx_connect,
    .disconnect = ucx_disconnect,
    .reserve = ucx_reserve,
    .fill = ucx_fill,
    .commit = ucx_commit,
    .send = ucx_send,
    .drain = ucx_drain,
    .poll = ucx_poll,
    .arm = ucx_arm,
    .reg = ucx_register,
    .dereg = ucx_deregister,
    .unpack_key = ucx_unpack_key,
    .release_key = ucx_release_key,
    .get = ucx_get,
    .put = ucx_put,
    .atomic = ucx_atomic,
    .flush = ucx_flush,
    .offer = ucx_offer,
    .accept = ucx_accept,
    .abandon = ucx_abandon,
    .decline = ucx_decline,
};
