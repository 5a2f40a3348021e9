/* A libfabric that is as demanding as a NIC, around a software provider of the real one.
 * It ends the process at the first broken rule. STRICT_FABRIC chooses the NIC:
 *
 *   verbs  virtual addresses, the provider's keys, a descriptor to sleep on; Soft-RoCE's limit on a
 *          completion queue, a shared receive queue, and no cache of libfabric's
 *   cxi    offsets, the caller's 4-byte keys, regions bound to the endpoint, nothing to sleep on;
 *          libfabric's cache, and no key in it. It needs FI_PROVIDER=cxi
 *   efa    as verbs; an event queue, which the others refuse, and no shared memory of its own
 *   opx    offsets, the caller's keys, nothing to sleep on; vectors that last until the completion
 *   psm3   as verbs, but no arrival makes its descriptor readable
 *
 * All have two NICs and small limits, want descriptors and contexts, refuse calls at random, and
 * now and then fail a registration or an access. Other variables, after STRICT_FABRIC_, add faults:
 *
 *   CALM        has none of those random faults
 *   CUT=N       fails the Nth send
 *   NO_ACKS     fails every ack request and ack, and sends garbage in its place
 *   LAZY        keeps an injected packet until the next poll
 *   DROP=TEXT   loses an injected packet that holds the text
 *   LATE=TEXT   lets all packets of the next 300 ms overtake such a one
 *   NO_ROUTE    never connects, and refuses packets as if it were about to
 *   FORGETFUL   never completes an atomic
 *   OWN_ERROR   fails an operation of the provider's own
 *   NO_IPOIB    offers verbs only through ofi_rxd
 *   NO_ATOMICS  offers nothing that has atomics
 *   ALSO_PSM3   first offers psm3 on the same NICs
 *   MEDDLE      changes the process's variables, signal handlers and affinity */
#include "strict_fabric.h"

#include <rdma/fi_atomic.h>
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

enum { OPERATION_LIMIT = 4096, SCRIBBLE = 0xa5 };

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
    const struct iovec *vector; /* the caller's, if it must last */
    struct iovec as_posted;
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
static struct fi_ops_atomic *real_atomic;
static bool has_event_queue, has_event;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool now_and_then(int times)
{
    return !getenv("STRICT_FABRIC_CALM") && random_below(times) == 0;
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
        if (operation.vector)
            operation.as_posted = *operation.vector;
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
    if (is_card("opx") && operation->vector)
        CHECK(!memcmp(operation->vector, &operation->as_posted, sizeof operation->as_posted));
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
                 (struct strict_operation){.context = context, .region = descriptor});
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
    return track(result, (struct strict_operation){
                             .context = context, .region = descriptor, .doomed = doomed});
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
                 (struct strict_operation){.context = message->context,
                                           .region = message->desc[0],
                                           .doomed = doomed,
                                           .vector = message->msg_iov});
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
    struct fi_rma_iov nothing = {message->rma_iov->addr, 0, message->rma_iov->key};
    if (doomed && !reading && elsewhere.iov_len == sizeof(uint64_t)) {
        /* A word is written whole or not at all. */
        if (now_and_then(2)) {
            elsewhere.iov_len = 0;
            plain.msg_iov = &elsewhere;
            plain.rma_iov = &nothing;
        }
    } else if (doomed) {
        plain.msg_iov = &elsewhere;
    }
    return track((reading ? real_rma->readmsg : real_rma->writemsg)(endpoint, &plain, flags),
                 (struct strict_operation){.context = message->context,
                                           .region = message->desc[0],
                                           .doomed = doomed,
                                           .vector = message->msg_iov});
}

static ssize_t post_read(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_access(endpoint, message, flags, FI_READ);
}

static ssize_t post_write(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_access(endpoint, message, flags, FI_WRITE);
}

/* Checks the values of an atomic as `admit` does. */
static bool admit_atomic(struct fid_ep *endpoint, const void *operand, void *operand_descriptor,
                         void *result, void *result_descriptor, enum fi_datatype type,
                         const void *context)
{
    size_t size = type == FI_UINT32 ? 4 : 8;
    return admit(endpoint, &(struct iovec){(void *)operand, size}, operand_descriptor, FI_WRITE,
                 context) &&
           admit(endpoint, &(struct iovec){result, size}, result_descriptor, FI_READ, context);
}

static ssize_t post_fetch(struct fid_ep *endpoint, const void *operand, size_t count,
                          void *descriptor, void *result, void *result_descriptor, fi_addr_t target,
                          uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op,
                          void *context)
{
    if (!admit_atomic(endpoint, operand, descriptor, result, result_descriptor, type, context))
        return -FI_EAGAIN;
    if (getenv("STRICT_FABRIC_FORGETFUL"))
        return 0;
    return track(real_atomic->readwrite(endpoint, operand, count, NULL, result, NULL, target,
                                        address, key, type, op, context),
                 (struct strict_operation){.context = context, .region = descriptor});
}

static ssize_t post_compare(struct fid_ep *endpoint, const void *operand, size_t count,
                            void *descriptor, const void *expected, void *expected_descriptor,
                            void *result, void *result_descriptor, fi_addr_t target,
                            uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op,
                            void *context)
{
    if (!admit_atomic(endpoint, operand, descriptor, result, result_descriptor, type, context) ||
        !admit_atomic(endpoint, expected, expected_descriptor, result, result_descriptor, type,
                      context))
        return -FI_EAGAIN;
    if (getenv("STRICT_FABRIC_FORGETFUL"))
        return 0;
    return track(real_atomic->compwrite(endpoint, operand, count, NULL, expected, NULL, result,
                                        NULL, target, address, key, type, op, context),
                 (struct strict_operation){.context = context, .region = descriptor});
}

/* Events. */

static void fail_own_operation(void)
{
    static bool has_failed;
    if (has_failed || !getenv("STRICT_FABRIC_OWN_ERROR"))
        return;
    CHECK(has_event_queue);
    has_failed = has_event = true;
}

static ssize_t read_event(struct fid_eq *queue, struct fi_eq_err_entry *entry, uint64_t flags)
{
    CHECK(queue && flags == 0);
    if (!has_event)
        return -FI_EAGAIN;
    has_event = false;
    *entry = (struct fi_eq_err_entry){.err = FI_EHOSTUNREACH};
    return sizeof *entry;
}

static int close_events(struct fid *queue)
{
    free(queue);
    return 0;
}

static int open_events(struct fid_fabric *fabric, struct fi_eq_attr *shape, struct fid_eq **queue,
                       void *context)
{
    static struct fi_ops table = {.size = sizeof table, .close = close_events};
    static struct fi_ops_eq reads = {.size = sizeof reads, .readerr = read_event};
    CHECK(fabric && shape);
    *queue = check_allocate(sizeof **queue);
    **queue = (struct fid_eq){{FI_CLASS_EQ, context, &table}, &reads};
    return 0;
}

static int bind_endpoint(struct fid *endpoint, struct fid *object, uint64_t flags)
{
    if (object->fclass != FI_CLASS_EQ)
        return real_endpoint->bind(endpoint, object, flags);
    has_event_queue = is_card("efa");
    return has_event_queue ? 0 : -FI_ENOSYS;
}

/* Completions, one at a time so that a failure keeps its place. */

static ssize_t read_queue(struct fid_cq *queue, void *entries, size_t count)
{
    fail_own_operation();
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
    if ((is_cxi() || is_card("opx")) && shape->wait_obj != FI_WAIT_NONE)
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
    static struct fi_ops_atomic atomics = {
        .size = sizeof atomics, .readwrite = post_fetch, .compwrite = post_compare};
    CHECK(!context);
    int error = strict_check_endpoint(info);
    if (error)
        return error;
    CHECK_EQUAL(real_domain->endpoint(domain, real_info, endpoint, domain), 0);
    real_msg = (*endpoint)->msg;
    real_rma = (*endpoint)->rma;
    endpoint_table = *(real_endpoint = (*endpoint)->fid.ops);
    endpoint_table.close = close_endpoint;
    endpoint_table.bind = bind_endpoint;
    real_atomic = (*endpoint)->atomic;
    if (info->caps & FI_ATOMIC) {
        atomics.readwritevalid = real_atomic->readwritevalid;
        atomics.compwritevalid = real_atomic->compwritevalid;
    }
    (*endpoint)->atomic = info->caps & FI_ATOMIC ? &atomics : NULL;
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
    fabric_table.eq_open = open_events;
    (*fabric)->ops = &fabric_table;
    return 0;
}
