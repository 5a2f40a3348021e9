/* A libfabric that is as demanding as a NIC, around a software provider of the real one.
 * It ends the process at the first broken rule. STRICT_FABRIC chooses the NIC:
 *
 *   verbs  virtual addresses, the provider's keys, a descriptor to sleep on
 *   cxi    offsets, the caller's 4-byte keys, regions bound to the endpoint, nothing to sleep on
 *   psm3   as verbs, but no arrival makes its descriptor readable
 *
 * All have two NICs and small limits, want descriptors and contexts, refuse calls at random, and
 * now and then fail a registration or an access. Other variables, after STRICT_FABRIC_, add faults:
 *
 *   CUT=N       fails the Nth send
 *   NO_ACKS     fails every ack request and ack, and sends garbage in its place
 *   LAZY        keeps an injected packet until the next poll
 *   DROP=TEXT   loses an injected packet that holds the text
 *   LATE=TEXT   lets all packets of the next 300 ms overtake such a one
 *   NO_ROUTE    never connects, and refuses packets as if it were about to
 *   ALSO_PSM3   first offers psm3 on the same NICs
 *   MEDDLE      changes the process's variables, signal handlers and affinity */
#include "check.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&(name)))real_function(#name))

enum { INJECT_SIZE = 64, MESSAGE_SIZE = 200000, OPERATION_LIMIT = 4096, SCRIBBLE = 0xa5 };

struct strict_region {
    struct fid_mr handle, *real;
    struct fid_domain *domain;
    uintptr_t start, end;
    uint64_t access;
    bool bound, enabled;
    int operations;
    struct strict_region *next;
};

struct strict_operation {
    void *context;
    struct strict_region *region;
    bool doomed;
};

static struct strict_region *regions_alive;
static struct strict_operation operations[OPERATION_LIMIT];
static int operation_count;
static struct {
    struct fid_cq *queue;
    void *context;
} failure;
static struct strict_packet {
    struct fid_ep *endpoint; /* NULL if no packet is kept */
    fi_addr_t destination;
    size_t size;
    char bytes[INJECT_SIZE];
} kept, late;
static double late_until;

/* The provider's own tables, and ours in their place. */
static struct fi_ops_fabric *real_fabric, fabric_table;
static struct fi_ops_domain *real_domain, domain_table;
static struct fi_ops_mr *real_mr;
static struct fi_ops_cq *real_cq, cq_table;
static struct fi_ops *real_endpoint, endpoint_table, *real_queue, queue_table;
static struct fi_ops_msg *real_msg;
static struct fi_ops_rma *real_rma;
static struct fi_info *real_info;

static void *real_function(const char *name)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW);
    CHECK(library);
    return dlsym(library, name);
}

static bool is_card(const char *name)
{
    const char *nic = getenv("STRICT_FABRIC");
    return nic && strcmp(nic, name) == 0;
}

static bool is_cxi(void)
{
    return is_card("cxi");
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool now_and_then(int times)
{
    return random_below(times) == 0;
}

/* Regions. */

/* For test programs: how many regions let peers read this byte, or write it. */
EXPORTED int strict_fabric_exposures(const void *byte, bool writing);

int strict_fabric_exposures(const void *byte, bool writing)
{
    int count = 0;
    for (const struct strict_region *region = regions_alive; region; region = region->next)
        count += region->start <= (uintptr_t)byte && (uintptr_t)byte < region->end &&
                 region->access & (writing ? FI_REMOTE_WRITE : FI_REMOTE_READ);
    return count;
}

static int close_region(struct fid *handle)
{
    struct strict_region *region = (struct strict_region *)handle;
    CHECK_EQUAL(region->operations, 0);
    struct strict_region **place = &regions_alive;
    while (*place != region)
        place = &(*place)->next;
    *place = region->next;
    int error = fi_close(&region->real->fid);
    free(region);
    return error;
}

static struct fid_domain *domain_of(const struct fid *endpoint)
{
    return endpoint->context;
}

static int bind_region(struct fid *handle, struct fid *endpoint, uint64_t flags)
{
    struct strict_region *region = (struct strict_region *)handle;
    CHECK(is_cxi() && !region->enabled && flags == 0);
    CHECK(endpoint->fclass == FI_CLASS_EP && domain_of(endpoint) == region->domain);
    region->bound = true;
    return 0;
}

static void enable(struct strict_region *region)
{
    region->enabled = true;
    region->handle.key = fi_mr_key(region->real);
    region->handle.mem_desc = region;
}

static int control_region(struct fid *handle, int command, void *argument)
{
    CHECK(command == FI_ENABLE && !argument && ((struct strict_region *)handle)->bound);
    enable((struct strict_region *)handle);
    return 0;
}

static int register_region(struct fid *domain, const void *start, size_t size, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **handle,
                           void *context)
{
    static struct fi_ops table = {.size = sizeof table,
                                  .close = close_region,
                                  .bind = bind_region,
                                  .control = control_region};
    CHECK(size > 0 && offset == 0);
    if (is_cxi() && key > UINT32_MAX)
        return -FI_EKEYREJECTED;
    if (!(access & FI_RECV) && now_and_then(6))
        return -FI_ENOMEM;
    /* Pinning brings the pages in, and fails where they may not be written. */
    bool writable = access & (FI_RECV | FI_READ | FI_REMOTE_WRITE);
    size_t lead = (uintptr_t)start % (size_t)getpagesize();
    CHECK_EQUAL(madvise((char *)start - lead, size + lead,
                        writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ),
                0);

    struct fid_mr *real;
    int error = real_mr->reg(domain, start, size, access, offset, key, flags, &real, context);
    if (error)
        return error;
    struct strict_region *region = check_allocate(sizeof *region);
    *region =
        (struct strict_region){.handle = {{FI_CLASS_MR, context, &table}, NULL, FI_KEY_NOTAVAIL},
                               .real = real,
                               .domain = (struct fid_domain *)domain,
                               .start = (uintptr_t)start,
                               .end = (uintptr_t)start + size,
                               .access = access,
                               .next = regions_alive};
    regions_alive = region;
    if (!is_cxi())
        enable(region);
    *handle = &region->handle;
    return 0;
}

/* Operations. */

static struct strict_operation *find_operation(const void *context)
{
    for (int i = 0; i < operation_count; i++)
        if (operations[i].context == context)
            return &operations[i];
    return NULL;
}

/* Checks an operation, and says whether the NIC has room for it. */
static bool admit(struct fid_ep *endpoint, const struct iovec *data,
                  const struct strict_region *region, uint64_t access, const void *context)
{
    CHECK(region && region->enabled && region->domain == domain_of(&endpoint->fid));
    CHECK(region->access & access);
    CHECK((uintptr_t)data->iov_base >= region->start);
    CHECK((uintptr_t)data->iov_base + data->iov_len <= region->end);
    CHECK(data->iov_len <= MESSAGE_SIZE);
    CHECK(context && !find_operation(context));
    if (access != FI_RECV && getenv("STRICT_FABRIC_NO_ROUTE"))
        return false;
    return !kept.endpoint && !now_and_then(8);
}

static ssize_t track(ssize_t result, struct strict_operation operation)
{
    if (result == 0) {
        CHECK(operation_count < OPERATION_LIMIT);
        operations[operation_count++] = operation;
        operation.region->operations++;
        memset(operation.context, SCRIBBLE, sizeof(struct fi_context2));
    }
    return result;
}

/* Says whether the operation is to be reported as failed. */
static bool retire(struct strict_operation *operation)
{
    CHECK(operation);
    for (size_t i = 0; i < sizeof(struct fi_context2); i++)
        CHECK_EQUAL(((uint8_t *)operation->context)[i], SCRIBBLE);
    bool doomed = operation->doomed;
    operation->region->operations--;
    *operation = operations[--operation_count];
    return doomed;
}

static ssize_t post_receive(struct fid_ep *endpoint, void *buffer, size_t size, void *descriptor,
                            fi_addr_t source, void *context)
{
    if (!admit(endpoint, &(struct iovec){buffer, size}, descriptor, FI_RECV, context))
        return -FI_EAGAIN;
    return track(real_msg->recv(endpoint, buffer, size, NULL, source, context),
                 (struct strict_operation){context, descriptor, false});
}

static ssize_t post_send(struct fid_ep *endpoint, const void *buffer, size_t size, void *descriptor,
                         fi_addr_t destination, void *context)
{
    static long sent;
    if (!admit(endpoint, &(struct iovec){(void *)buffer, size}, descriptor, FI_SEND, context))
        return -FI_EAGAIN;
    ssize_t result = real_msg->send(endpoint, buffer, size, NULL, destination, context);
    const char *cut = getenv("STRICT_FABRIC_CUT");
    bool doomed = result == 0 && cut && ++sent == strtol(cut, NULL, 10);
    return track(result, (struct strict_operation){context, descriptor, doomed});
}

static ssize_t post_message(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags)
{
    CHECK(message->iov_count == 1 && message->desc);
    if (!admit(endpoint, message->msg_iov, message->desc[0], FI_SEND, message->context))
        return -FI_EAGAIN;
    struct fi_msg plain = *message;
    plain.desc = NULL;
    bool doomed = getenv("STRICT_FABRIC_NO_ACKS") != NULL;
    static char zero;
    struct iovec garbage = {&zero, 1};
    if (doomed)
        plain.msg_iov = &garbage;
    return track(real_msg->sendmsg(endpoint, &plain, flags),
                 (struct strict_operation){message->context, message->desc[0], doomed});
}

static bool holds_text_of(const char *variable, const void *buffer, size_t size)
{
    const char *text = getenv(variable);
    return text && memmem(buffer, size, text, strlen(text));
}

static void let_go(struct strict_packet *packet)
{
    if (packet->endpoint &&
        !real_msg->inject(packet->endpoint, packet->bytes, packet->size, packet->destination))
        packet->endpoint = NULL;
}

static ssize_t inject(struct fid_ep *endpoint, const void *buffer, size_t size,
                      fi_addr_t destination)
{
    CHECK(size <= INJECT_SIZE);
    /* STRICT_FABRIC_BUSY refuses two tries in three. */
    static long tries;
    if (kept.endpoint || now_and_then(8) || (getenv("STRICT_FABRIC_BUSY") && ++tries % 3))
        return -FI_EAGAIN;
    if (getenv("STRICT_FABRIC_NO_ROUTE"))
        return -FI_EAGAIN;
    if (holds_text_of("STRICT_FABRIC_DROP", buffer, size))
        return 0;
    struct strict_packet *packet = &kept;
    if (holds_text_of("STRICT_FABRIC_LATE", buffer, size)) {
        packet = &late;
        late_until = seconds() + 0.3;
    } else if (!getenv("STRICT_FABRIC_LAZY")) {
        return real_msg->inject(endpoint, buffer, size, destination);
    }
    *packet = (struct strict_packet){endpoint, destination, size, ""};
    memcpy(packet->bytes, buffer, size);
    return 0;
}

static ssize_t post_access(struct fid_ep *endpoint, const struct fi_msg_rma *message,
                           uint64_t flags, uint64_t access)
{
    CHECK(message->iov_count == 1 && message->desc);
    CHECK(message->rma_iov_count == 1 && message->rma_iov->key != FI_KEY_NOTAVAIL);
    if (!admit(endpoint, message->msg_iov, message->desc[0], access, message->context))
        return -FI_EAGAIN;
    struct fi_msg_rma plain = *message;
    plain.desc = NULL;
    bool reading = access == FI_READ, doomed = now_and_then(12);
    CHECK(reading || (flags & FI_DELIVERY_COMPLETE));
    static char garbage[MESSAGE_SIZE];
    struct iovec elsewhere = {garbage, message->msg_iov->iov_len};
    if (doomed)
        plain.msg_iov = &elsewhere;
    return track((reading ? real_rma->readmsg : real_rma->writemsg)(endpoint, &plain, flags),
                 (struct strict_operation){message->context, message->desc[0], doomed});
}

static ssize_t post_read(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_access(endpoint, message, flags, FI_READ);
}

static ssize_t post_write(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_access(endpoint, message, flags, FI_WRITE);
}

/* Completions, one at a time so that a failure keeps its place. */

static ssize_t read_queue(struct fid_cq *queue, void *entries, size_t count)
{
    let_go(&kept);
    if (late.endpoint && seconds() > late_until)
        let_go(&late);
    if (failure.context)
        return failure.queue == queue ? -FI_EAVAIL : -FI_EAGAIN;
    ssize_t result = real_cq->read(queue, entries, count > 0);
    if (result != 1)
        return result;
    void *context = ((struct fi_cq_entry *)entries)->op_context;
    if (!retire(find_operation(context)))
        return 1;
    failure.queue = queue;
    failure.context = context;
    return -FI_EAVAIL;
}

static ssize_t read_failure(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    if (failure.context) {
        *entry = (struct fi_cq_err_entry){.op_context = failure.context, .err = FI_EIO};
        failure.context = NULL;
        return 1;
    }
    ssize_t result = real_cq->readerr(queue, entry, flags);
    if (result == 1 && entry->op_context)
        retire(find_operation(entry->op_context));
    return result;
}

/* Opening and closing. */

static int give_mute_descriptor(struct fid *queue, int command, void *argument)
{
    if (command != FI_GETWAIT)
        return real_queue->control(queue, command, argument);
    *(int *)argument = eventfd(0, EFD_CLOEXEC);
    return 0;
}

static void on_signal(int number)
{
    _exit(number);
}

static void meddle(void)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQUAL(sched_setaffinity(0, sizeof one, &one), 0);
    CHECK(!setenv("STRICT_FABRIC_MEDDLE", "done", true) && !setenv("STRICT_NEW", "", true));
    CHECK(!unsetenv("HOME") && signal(SIGTERM, on_signal) != SIG_ERR);
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *shape, struct fid_cq **queue,
                      void *context)
{
    if (is_cxi() && shape->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    CHECK_EQUAL(real_domain->cq_open(domain, shape, queue, context), 0);
    cq_table = *(real_cq = (*queue)->ops);
    cq_table.read = read_queue;
    cq_table.readerr = read_failure;
    (*queue)->ops = &cq_table;
    if (is_card("psm3")) {
        queue_table = *(real_queue = (*queue)->fid.ops);
        queue_table.control = give_mute_descriptor;
        (*queue)->fid.ops = &queue_table;
    }
    if (getenv("STRICT_FABRIC_MEDDLE"))
        meddle();
    return 0;
}

static int close_endpoint(struct fid *endpoint)
{
    for (int i = operation_count - 1; i >= 0; i--)
        if (operations[i].region->domain == domain_of(endpoint))
            retire(&operations[i]);
    return real_endpoint->close(endpoint);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    static struct fi_ops_msg messages = {.size = sizeof messages,
                                         .recv = post_receive,
                                         .send = post_send,
                                         .sendmsg = post_message,
                                         .inject = inject};
    static struct fi_ops_rma accesses = {
        .size = sizeof accesses, .readmsg = post_read, .writemsg = post_write};
    CHECK(info && !context);
    CHECK_EQUAL(real_domain->endpoint(domain, real_info, endpoint, domain), 0);
    real_msg = (*endpoint)->msg;
    real_rma = (*endpoint)->rma;
    endpoint_table = *(real_endpoint = (*endpoint)->fid.ops);
    endpoint_table.close = close_endpoint;
    (*endpoint)->fid.ops = &endpoint_table;
    (*endpoint)->msg = &messages;
    (*endpoint)->rma = &accesses;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    static struct fi_ops_mr regions = {.size = sizeof regions, .reg = register_region};
    CHECK(info);
    CHECK_EQUAL(real_fabric->domain(fabric, real_info, domain, context), 0);
    real_mr = (*domain)->mr;
    domain_table = *(real_domain = (*domain)->ops);
    domain_table.cq_open = open_queue;
    domain_table.endpoint = open_endpoint;
    (*domain)->ops = &domain_table;
    (*domain)->mr = &regions;
    return 0;
}

EXPORTED int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    CHECK(attr);
    CHECK_EQUAL(REAL(fi_fabric)(real_info->fabric_attr, fabric, context), 0);
    fabric_table = *(real_fabric = (*fabric)->ops);
    fabric_table.domain = open_domain;
    (*fabric)->ops = &fabric_table;
    return 0;
}

static void rename_to(char **name, const char *text)
{
    free(*name);
    CHECK((*name = strdup(text)));
}

static struct fi_info *describe_card(const char *provider, const char *name, int mr_mode,
                                     struct fi_info *next)
{
    struct fi_info *nic = fi_dupinfo(real_info);
    CHECK(nic);
    rename_to(&nic->fabric_attr->prov_name, provider);
    nic->next = next;
    rename_to(&nic->domain_attr->name, name);
    nic->mode = FI_CONTEXT2;
    nic->domain_attr->mr_mode = mr_mode;
    nic->domain_attr->mr_key_size = 4;
    nic->tx_attr->inject_size = INJECT_SIZE;
    nic->ep_attr->max_msg_size = MESSAGE_SIZE;
    return nic;
}

EXPORTED int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **info)
{
    int mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED |
                  (is_cxi() ? FI_MR_ENDPOINT : FI_MR_VIRT_ADDR | FI_MR_PROV_KEY);
    if ((hints->domain_attr->mr_mode & mr_mode) != mr_mode || !(hints->mode & FI_CONTEXT2))
        return -FI_ENODATA;
    struct fi_info *real_hints = fi_dupinfo(hints);
    CHECK(real_hints && (real_hints->domain_attr->name = strdup("lo")));
    real_hints->mode = 0;
    real_hints->domain_attr->mr_mode = is_cxi() ? 0 : FI_MR_BASIC;
    int error = REAL(fi_getinfo)(version, node, service, flags, real_hints, &real_info);
    fi_freeinfo(real_hints);
    if (error)
        return error;
    const char *provider = is_cxi() ? "cxi" : is_card("psm3") ? "psm3" : "verbs;ofi_rxm";
    *info = describe_card(provider, "card1", mr_mode, NULL);
    *info = describe_card(provider, "card0", mr_mode, *info);
    if (getenv("STRICT_FABRIC_ALSO_PSM3")) {
        *info = describe_card("psm3", "card0", mr_mode, *info);
        *info = describe_card("psm3", "autoselect_one", mr_mode, *info);
    }
    return 0;
}

EXPORTED struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

EXPORTED void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

EXPORTED const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror)(errnum);
}
