/* The life cycle of the shared-memory transport and of its endpoints. */
#include "transport/shm/shm.h"

#include "base/log.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BOOTSTRAP_ID_SIZE = 36, SINGLE_COPY_PIECE = 4 * MIB, SWEEPS_PER_FULL_SWEEP = 16 };

/* Two processes can meet if these agree. */
struct locality {
    char boot_id[BOOTSTRAP_ID_SIZE];
    uint32_t user;
    uint64_t network_namespace;
};

struct address {
    struct locality locality;
    uint64_t socket_id;
};

struct shm_state shm;
static struct address own;

void endpoint_fail(struct shm_endpoint *endpoint, const char *reason)
{
    endpoint->trouble = reason;
    shm.needs_care = true;
}

void shm_give_up(const char *task)
{
    log_line("cannot %s (%m), so the job ends; raise `ulimit -n`, or free some memory", task);
    bootstrap_abort(1);
}

static bool shm_open_transport(const struct weft_host *host, bool requested,
                               char reason[WEFT_REASON_SIZE])
{
    (void)requested;
    shm =
        (struct shm_state){.host = host, .segment = -1, .doorbell = -1, .pipe_doorbell = {-1, -1}};
    struct stat network;
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool known = file >= 0 &&
                 read(file, own.locality.boot_id, BOOTSTRAP_ID_SIZE) == BOOTSTRAP_ID_SIZE &&
                 stat("/proc/self/ns/net", &network) == 0;
    if (known) {
        own.locality.user = geteuid();
        own.locality.network_namespace = network.st_ino;
    } else {
        snprintf(reason, WEFT_REASON_SIZE, "/proc does not tell which host this is (%m)");
    }
    close(file);
    return known;
}

/* The process that started this host's ranks. Our parent may be a wrapper that has started only us.
 * PMIx gives no socket to ask. */
static pid_t find_launcher(void)
{
    struct ucred other = {0};
    getsockopt(bootstrap_descriptor(), SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    return other.pid > 0 ? other.pid : getppid();
}

static bool shm_init(char reason[WEFT_REASON_SIZE])
{
    if (!segment_create()) {
        snprintf(reason, WEFT_REASON_SIZE, "cannot make a shared segment (%m)");
        return false;
    }
    if (!contact_start(&own.socket_id)) {
        snprintf(reason, WEFT_REASON_SIZE, "cannot listen on a Unix socket (%m)");
        return false;
    }
    /* Under Yama, this lets the launcher's other descendants copy to and from our memory. */
    if (shm.host->local_size > 1 && parameters.shm_single_copy > 0)
        prctl(PR_SET_PTRACER, find_launcher(), 0, 0, 0);
    return true;
}

static void shm_close(void)
{
    contact_stop();
    segment_destroy();
    fragments_stop();
    free(shm.endpoints);
}

static size_t shm_address(void *address, size_t room)
{
    if (room >= sizeof own)
        memcpy(address, &own, sizeof own);
    return sizeof own;
}

/* Takes the lowest free number. The table has a slot for every bit of the bitmap's words in use. */
static bool enter(struct shm_endpoint *endpoint)
{
    uint32_t number = 0;
    while (number < shm.endpoint_count && shm.endpoints[number])
        number++;
    if (number == SHM_PEER_LIMIT)
        return false;
    if (number == shm.endpoint_count && number % 64 == 0) {
        size_t slot = sizeof(struct shm_endpoint *);
        struct shm_endpoint **table = reallocarray(shm.endpoints, number + 64, slot);
        if (!table)
            return false;
        memset(table + number, 0, 64 * slot);
        shm.endpoints = table;
    }
    endpoint->number = number;
    shm.endpoints[number] = endpoint;
    shm.endpoint_count = MAX(shm.endpoint_count, number + 1);
    return true;
}

/* The peer may still set the number's bit, which costs its next owner only a look. */
static void leave(const struct shm_endpoint *endpoint)
{
    shm.endpoints[endpoint->number] = NULL;
    while (shm.endpoint_count > 0 && !shm.endpoints[shm.endpoint_count - 1])
        shm.endpoint_count--;
}

static int shm_reach(struct weft_peer *peer, const struct weft_name *name, const void *address,
                     size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT])
{
    struct address theirs;
    if (size != sizeof theirs || memcmp(address, &own.locality, sizeof own.locality) != 0)
        return 0;
    memcpy(&theirs, address, sizeof theirs);
    struct shm_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint || !enter(endpoint)) {
        free(endpoint);
        return -1;
    }
    endpoint->base = (struct weft_endpoint){
        .transport = &shm_transport,
        .peer = peer,
        .frame_limit = (size_t)parameters.shm_large_fragment_size,
        .eager_limit = (size_t)parameters.shm_eager_limit,
        .remote_limit = parameters.shm_single_copy > 0 ? SINGLE_COPY_PIECE : 0,
        .remote_threshold = (size_t)parameters.shm_single_copy,
    };
    endpoint->name = *name;
    endpoint->contact = (struct shm_contact){.outgoing = -1, .incoming = -1};
    endpoint->socket_id = theirs.socket_id;
    endpoints[0] = &endpoint->base;
    return 1;
}

static void shm_connect(struct weft_endpoint *base)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    endpoint->out =
        segment_allocate(shm.layout.ring_size, spare_offset(&shm.layout), &endpoint->ring_offset);
    if (!endpoint->out)
        shm_give_up("make a ring in shared memory");
    caller_start(endpoint);
}

void endpoint_release_memory(struct shm_endpoint *endpoint)
{
    shuttles_release(&endpoint->shuttles);
    segment_release(endpoint->ring_offset, shm.layout.ring_size);
}

void endpoint_free(struct shm_endpoint *endpoint)
{
    fragments_reclaim(endpoint, UINT64_MAX);
    munmap(endpoint->out, shm.layout.ring_size);
    free(endpoint);
}

static void shm_disconnect(struct weft_endpoint *base)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    leave(endpoint);
    if (endpoint->mailbox) {
        munmap(endpoint->in, endpoint->layout.ring_size);
        munmap(endpoint->mailbox, endpoint->layout.base_size);
        close(endpoint->segment);
        close(endpoint->doorbell);
        endpoint->mailbox = NULL;
    }
    if (endpoint->out)
        caller_disconnect(endpoint);
    else
        free(endpoint);
}

/* What a peer wrote before it exited is still good, so that is taken in before it is given up. */
static COLD bool take_care(void)
{
    bool happened = contact_listen();
    rings_sweep(true);
    happened |= rings_poll();
    shm.needs_care = false;
    for (uint32_t i = 0; i < shm.endpoint_count; i++) {
        struct shm_endpoint *endpoint = shm.endpoints[i];
        if (endpoint && endpoint->trouble) {
            shm.host->peer_failed(endpoint->base.peer, endpoint->trouble);
            happened = true;
        }
    }
    return callers_retry() || happened;
}

static NOINLINE bool poll_thoroughly(void)
{
    static unsigned sweeps;
    if (shm.needs_care)
        return take_care();
    bool happened = contact_listen();
    rings_sweep(++sweeps % SWEEPS_PER_FULL_SWEEP == 0);
    return rings_poll() || happened;
}

static bool shm_poll(bool thorough)
{
    return UNLIKELY(thorough) ? poll_thoroughly() : rings_poll();
}

static enum weft_result shm_arm(int *descriptor)
{
    *descriptor = contact_descriptor();
    atomic_exchange(&shm.mailbox->asleep, 1); /* and a fence, before the rings are read */
    if (rings_sweep(true))
        return WEFT_AGAIN;
    return shm.needs_care ? WEFT_PENDING : WEFT_DONE;
}

/* The doorbell is silenced only here, so that no other thread's poll can hide it from a sleeper. */
static void shm_disarm(void)
{
    eventfd_t rings[64];
    atomic_store_explicit(&shm.mailbox->asleep, 0, memory_order_relaxed);
    eventfd_read(shm.doorbell, rings);
    while (shm.pipe_doorbell[0] >= 0 &&
           read(shm.pipe_doorbell[0], rings, sizeof rings) == sizeof rings)
        continue;
}

const struct weft_transport shm_transport = {
    .version = WEFT_TRANSPORT_VERSION,
    .name = "shm",
    .priority = 50,
    .open = shm_open_transport,
    .init = shm_init,
    .close = shm_close,
    .address = shm_address,
    .reach = shm_reach,
    .connect = shm_connect,
    .disconnect = shm_disconnect,
    .reserve = shm_reserve,
    .fill = shm_fill,
    .commit = shm_commit,
    .flush = callers_flush,
    .poll = shm_poll,
    .arm = shm_arm,
    .disarm = shm_disarm,
    .get = shm_get,
    .put = shm_put,
    .share = shm_share,
    .unshare = shm_unshare,
    .attach = shm_attach,
    .wake = shm_wake,
};
