/* Remote reads, writes and atomics. Each completes only once it has taken effect, but for
 * WEFT_LATE_PUTS. So a flush needs nothing from the provider: it waits in the link's queue for
 * those before it. */
#include "ofi.h"

#include <assert.h>
#include <rdma/fi_atomic.h>
#include <string.h>

enum { LINK_ACCESS_LIMIT = 64 }; /* so that a stopped peer cannot take every buffer */

union ofi_integer {
    uint32_t narrow;
    uint64_t wide;
};

/* In the operation's buffer, which is registered. */
struct ofi_atomic_values {
    union ofi_integer operand, expected, previous;
};

static const enum fi_op provider_ops[] = {
    [WEFT_ATOMIC_ADD] = FI_SUM,
    [WEFT_ATOMIC_AND] = FI_BAND,
    [WEFT_ATOMIC_OR] = FI_BOR,
    [WEFT_ATOMIC_XOR] = FI_BXOR,
    [WEFT_ATOMIC_SWAP] = FI_ATOMIC_WRITE,
    [WEFT_ATOMIC_COMPARE_SWAP] = FI_CSWAP,
};

uint16_t ofi_atomics_offered(const struct ofi_rail *rail, enum fi_datatype type)
{
    uint16_t offered = 0;
    for (int op = 0; rail->info->caps & FI_ATOMIC && op <= WEFT_ATOMIC_COMPARE_SWAP; op++) {
        size_t count = 0;
        int error = (op == WEFT_ATOMIC_COMPARE_SWAP
                         ? fi_compare_atomicvalid
                         : fi_fetch_atomicvalid)(rail->endpoint, type, provider_ops[op], &count);
        if (!error && count > 0)
            offered |= 1 << op;
    }
    return offered;
}

/* Answers done if it has an operation. */
static enum weft_result begin_access(struct ofi_link *link, enum ofi_operation_type type,
                                     struct weft_completion *completion,
                                     struct ofi_operation **operation)
{
    if (link->ended || ofi_link_resolve(link))
        return WEFT_FAILED;
    if (!link->located || link->access_count >= LINK_ACCESS_LIMIT ||
        !(*operation = ofi_operation_take(link->rail, type)))
        return WEFT_AGAIN;
    (*operation)->link = link;
    (*operation)->completion = completion;
    (*operation)->previous = NULL;
    return WEFT_DONE;
}

/* `error` is the provider's answer. */
static enum weft_result queue_access(struct ofi_operation *operation, ssize_t error)
{
    struct ofi_link *link = operation->link;
    if (!error) {
        TAILQ_INSERT_TAIL(&link->accesses, operation, among_accesses);
        link->access_count++;
        ofi_acks_watch(link);
        return WEFT_PENDING;
    }
    ofi_operation_release(link->rail, operation);
    link->rail->refused = true;
    ofi_acks_request(link); /* a provider also refuses for ever if it cannot connect */
    return error == -FI_EAGAIN ? WEFT_AGAIN : WEFT_FAILED;
}

static void complete_access(struct ofi_operation *operation, bool succeeded)
{
    struct ofi_link *link = operation->link;
    struct weft_completion *completion = operation->completion;
    if (succeeded && operation->previous) {
        const struct ofi_atomic_values *values = (const void *)operation->buffer;
        *operation->previous =
            operation->size == 4 ? values->previous.narrow : values->previous.wide;
    }
    if (operation == TAILQ_FIRST(&link->accesses))
        link->access_stuck_for = 0;
    TAILQ_REMOVE(&link->accesses, operation, among_accesses);
    link->access_count--;
    ofi_operation_release(link->rail, operation);
    completion->complete(completion, succeeded);
}

void ofi_access_finish(struct ofi_rail *rail, struct ofi_operation *operation, bool succeeded)
{
    struct ofi_link *link = operation->link;
    if (!link) {
        ofi_operation_release(rail, operation);
        return;
    }
    if (succeeded)
        link->silence = (struct ofi_silence){0};
    complete_access(operation, succeeded);
    while ((operation = TAILQ_FIRST(&link->accesses)) && operation->type == OPERATION_FLUSH)
        complete_access(operation, true);
}

void ofi_accesses_abandon(struct ofi_link *link)
{
    for (struct ofi_operation *operation; (operation = TAILQ_FIRST(&link->accesses));) {
        TAILQ_REMOVE(&link->accesses, operation, among_accesses);
        operation->link = NULL;
        if (operation->type == OPERATION_FLUSH)
            ofi_operation_release(link->rail, operation);
    }
    link->access_count = 0;
}

static enum weft_result read_or_write(struct ofi_link *link, bool writing,
                                      const struct weft_access *access,
                                      struct weft_completion *completion)
{
    assert(access->local_region && access->key);
    struct ofi_operation *operation;
    enum weft_result result = begin_access(link, OPERATION_RDMA, completion, &operation);
    if (result != WEFT_DONE)
        return result;
    struct ofi_rkey key = ((const struct ofi_key *)access->key)->rkey;
    operation->local = (struct iovec){access->local.start, access->local.size};
    operation->local_descriptor = fi_mr_desc(((struct ofi_region *)access->local_region)->handle);
    operation->remote = (struct fi_rma_iov){access->remote - key.base, access->local.size, key.key};
    struct fi_msg_rma message = {.msg_iov = &operation->local,
                                 .desc = &operation->local_descriptor,
                                 .iov_count = 1,
                                 .addr = link->address,
                                 .rma_iov = &operation->remote,
                                 .rma_iov_count = 1,
                                 .context = operation};
    struct fid_ep *endpoint = link->rail->endpoint;
    return queue_access(
        operation, writing ? fi_writemsg(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                           : fi_readmsg(endpoint, &message, FI_COMPLETION));
}

enum weft_result ofi_get(struct weft_endpoint *endpoint, const struct weft_access *access,
                         struct weft_completion *completion)
{
    return read_or_write((struct ofi_link *)endpoint, false, access, completion);
}

enum weft_result ofi_put(struct weft_endpoint *endpoint, const struct weft_access *access,
                         struct weft_completion *completion)
{
    return read_or_write((struct ofi_link *)endpoint, true, access, completion);
}

static union ofi_integer integer_of(uint64_t value, uint32_t size)
{
    return size == 4 ? (union ofi_integer){.narrow = (uint32_t)value}
                     : (union ofi_integer){.wide = value};
}

/* It always fetches, as the old value proves that the update has taken effect. */
enum weft_result ofi_atomic(struct weft_endpoint *endpoint, const struct weft_atomic *atomic,
                            struct weft_completion *completion)
{
    struct ofi_link *link = (struct ofi_link *)endpoint;
    struct ofi_operation *operation;
    enum weft_result result = begin_access(link, OPERATION_RDMA, completion, &operation);
    if (result != WEFT_DONE)
        return result;
    operation->previous = atomic->previous;
    operation->size = atomic->size;
    struct ofi_atomic_values *values = (void *)operation->buffer;
    values->operand = integer_of(atomic->operand, atomic->size);
    values->expected = integer_of(atomic->expected, atomic->size);

    struct ofi_rkey key = ((const struct ofi_key *)atomic->key)->rkey;
    enum fi_datatype type = atomic->size == 4 ? FI_UINT32 : FI_UINT64;
    enum fi_op op = provider_ops[atomic->op];
    void *descriptor = operation->descriptor;
    uint64_t remote = atomic->remote - key.base;
    ssize_t error =
        op == FI_CSWAP
            ? fi_compare_atomic(link->rail->endpoint, &values->operand, 1, descriptor,
                                &values->expected, descriptor, &values->previous, descriptor,
                                link->address, remote, key.key, type, op, operation)
            : fi_fetch_atomic(link->rail->endpoint, &values->operand, 1, descriptor,
                              &values->previous, descriptor, link->address, remote, key.key, type,
                              op, operation);
    return queue_access(operation, error);
}

enum weft_result ofi_flush(struct weft_endpoint *endpoint, struct weft_completion *completion)
{
    struct ofi_link *link = (struct ofi_link *)endpoint;
    if (TAILQ_EMPTY(&link->accesses))
        return WEFT_DONE;
    struct ofi_operation *operation;
    enum weft_result result = begin_access(link, OPERATION_FLUSH, completion, &operation);
    return result == WEFT_DONE ? queue_access(operation, 0) : result;
}
