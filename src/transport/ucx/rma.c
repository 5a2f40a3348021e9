/* Registration, gets, puts and atomics. Where a NIC cannot do one, the target's UCX does it in a
 * poll. */
#include "ucx.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* A packed key leads with its size, since UCX unpacks without one. */
typedef uint32_t key_size_field;

struct ucx_region {
    struct weft_region region;
    ucp_mem_h handle; /* NULL if nothing had to be registered */
    char key[];
};

/* It is unpacked at its first use, when the link is sure to have its last endpoint. */
struct ucx_key {
    struct weft_key base;
    ucp_rkey_h rkey;
    _Alignas(8) char packed[];
};

static struct ucx_region *region_with_key(ucp_context_h context, ucp_mem_h handle)
{
    void *packed;
    size_t size;
    if (ucp.rkey_pack(context, handle, &packed, &size) != UCS_OK)
        return NULL;
    key_size_field total = (key_size_field)(sizeof total + size);
    struct ucx_region *region = total <= ucx.frame_limit ? malloc(sizeof *region + total) : NULL;
    if (region) {
        *region = (struct ucx_region){{region->key, total}, handle};
        memcpy(region->key, &total, sizeof total);
        memcpy(region->key + sizeof total, packed, size);
    }
    ucp.rkey_buffer_release(packed);
    return region;
}

static struct ucx_region *region_without_key(ucp_mem_h handle)
{
    struct ucx_region *region = malloc(sizeof *region);
    if (region)
        *region = (struct ucx_region){.handle = handle};
    return region;
}

static ucp_mem_h map(ucp_context_h context, const struct weft_buffer *buffer)
{
    ucp_mem_map_params_t wanted = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = buffer->start,
                                   .length = buffer->size};
    ucp_mem_h handle;
    ucx_is_quiet = true;
    ucs_status_t status = ucp.mem_map(context, &wanted, &handle);
    ucx_is_quiet = false;
    return status == UCS_OK ? handle : NULL;
}

bool ucx_operation_pin(struct ucx_operation *operation, const struct weft_buffer *buffer)
{
    if (!ucx.uses_rdma || buffer->size == 0)
        return true;
    operation->pinned = map(operation->instance->context, buffer);
    return operation->pinned != NULL;
}

/* A process with CAP_IPC_LOCK, as in many containers, is not held to its limit. */
bool ucx_may_pin(const struct ucx_instance *instance, size_t size)
{
    struct rlimit limit;
    if (!ucx.uses_rdma || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= size)
        return true;
    struct weft_buffer beyond = {.size = limit.rlim_cur + 1};
    beyond.start =
        mmap(NULL, beyond.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (beyond.start == MAP_FAILED)
        return false;
    ucp_mem_h handle = map(instance->context, &beyond);
    if (handle)
        ucp.mem_unmap(instance->context, handle);
    munmap(beyond.start, beyond.size);
    return handle != NULL;
}

struct weft_region *ucx_register(struct weft_instance *base, uint32_t rail,
                                 const struct weft_buffer *buffer, unsigned uses)
{
    (void)rail;
    static struct ucx_region unregistered;
    bool is_local = !(uses & (WEFT_PEERS_READ | WEFT_PEERS_WRITE | WEFT_PEERS_UPDATE));
    if (is_local && !ucx.uses_rdma)
        return &unregistered.region;
    ucp_context_h context = ucx_instance_of(base)->context;
    ucp_mem_h handle = map(context, buffer);
    if (!handle)
        return NULL;
    struct ucx_region *region =
        is_local ? region_without_key(handle) : region_with_key(context, handle);
    if (!region)
        ucp.mem_unmap(context, handle);
    return region ? &region->region : NULL;
}

void ucx_deregister(struct weft_instance *base, struct weft_region *region)
{
    ucp_mem_h handle = ((struct ucx_region *)region)->handle;
    if (!handle)
        return;
    ucp.mem_unmap(ucx_instance_of(base)->context, handle);
    free(region);
}

struct weft_key *ucx_unpack_key(struct weft_endpoint *endpoint, const void *key, size_t size)
{
    key_size_field total = 0;
    if (size > sizeof total)
        memcpy(&total, key, sizeof total);
    struct ucx_key *copy = total > 0 && total == size ? malloc(sizeof *copy + size) : NULL;
    if (!copy)
        return NULL;
    *copy = (struct ucx_key){.base = {endpoint->transport}};
    memcpy(copy->packed, (const char *)key + sizeof total, size - sizeof total);
    return &copy->base;
}

void ucx_release_key(struct weft_key *key)
{
    if (((struct ucx_key *)key)->rkey)
        ucp.rkey_destroy(((struct ucx_key *)key)->rkey);
    free(key);
}

/* What each operation here begins with. */
struct start {
    enum weft_result result; /* done if there is an operation */
    struct ucx_operation *operation;
    ucp_rkey_h rkey;
};

static struct start begin(struct ucx_link *link, enum ucx_operation_type type,
                          const struct weft_key *base, struct weft_completion *completion)
{
    struct ucx_key *key = (struct ucx_key *)base;
    struct start start = {.result = ucx_link_readiness(link)};
    if (start.result != WEFT_DONE)
        return start;
    if (key && !key->rkey && ucp.ep_rkey_unpack(link->ep, key->packed, &start.rkey) == UCS_OK)
        key->rkey = start.rkey;
    if ((key && !key->rkey) || !(start.operation = ucx_operation_take(ucx_owner_of(link), type)))
        return (struct start){.result = WEFT_FAILED};
    start.operation->completion = completion;
    start.rkey = key ? key->rkey : NULL;
    ucx_note_traffic(link, false);
    return start;
}

static void add_flush(struct ucx_operation *operation, const struct ucx_link *link)
{
    ucp_request_param_t parameters = ucx_operation_parameters(operation);
    ucx_operation_add_request(operation, ucp.ep_flush_nbx(link->ep, &parameters));
}

static enum weft_result get_or_put(struct ucx_link *link, bool is_put,
                                   const struct weft_access *access,
                                   struct weft_completion *completion)
{
    struct start start = begin(link, OPERATION_ACCESS, access->key, completion);
    if (!start.operation)
        return start.result;
    ucp_request_param_t parameters = ucx_operation_parameters(start.operation);
    parameters.memh = ((const struct ucx_region *)access->local_region)->handle;
    parameters.op_attr_mask |= parameters.memh ? UCP_OP_ATTR_FIELD_MEMH : 0;
    void *local = access->local.start;
    size_t size = access->local.size;
    ucx_operation_add_request(
        start.operation,
        is_put ? ucp.put_nbx(link->ep, local, size, access->remote, start.rkey, &parameters)
               : ucp.get_nbx(link->ep, local, size, access->remote, start.rkey, &parameters));
    if (is_put && !access->awaits_flush && start.operation->status == UCS_OK)
        add_flush(start.operation, link);
    return ucx_operation_start(start.operation, link);
}

enum weft_result ucx_get(struct weft_endpoint *endpoint, const struct weft_access *access,
                         struct weft_completion *completion)
{
    return get_or_put(ucx_link_of(endpoint), false, access, completion);
}

enum weft_result ucx_put(struct weft_endpoint *endpoint, const struct weft_access *access,
                         struct weft_completion *completion)
{
    return get_or_put(ucx_link_of(endpoint), true, access, completion);
}

static union ucx_word word_of(uint64_t value, uint32_t size)
{
    return size == sizeof(uint32_t) ? (union ucx_word){.narrow = (uint32_t)value}
                                    : (union ucx_word){.wide = value};
}

enum weft_result ucx_atomic(struct weft_endpoint *endpoint, const struct weft_atomic *atomic,
                            struct weft_completion *completion)
{
    static const ucp_atomic_op_t opcodes[] = {
        [WEFT_ATOMIC_ADD] = UCP_ATOMIC_OP_ADD,   [WEFT_ATOMIC_AND] = UCP_ATOMIC_OP_AND,
        [WEFT_ATOMIC_OR] = UCP_ATOMIC_OP_OR,     [WEFT_ATOMIC_XOR] = UCP_ATOMIC_OP_XOR,
        [WEFT_ATOMIC_SWAP] = UCP_ATOMIC_OP_SWAP, [WEFT_ATOMIC_COMPARE_SWAP] = UCP_ATOMIC_OP_CSWAP};
    struct ucx_link *link = ucx_link_of(endpoint);
    struct start start = begin(link, OPERATION_ATOMIC, atomic->key, completion);
    struct ucx_operation *operation = start.operation;
    if (!operation)
        return start.result;
    /* To compare and swap, UCX takes the new value from where the old one is to go. */
    bool compares = atomic->op == WEFT_ATOMIC_COMPARE_SWAP;
    operation->atomic.operand =
        word_of(compares ? atomic->expected : atomic->operand, atomic->size);
    operation->atomic.result = word_of(atomic->operand, atomic->size);
    operation->atomic.previous = atomic->previous;
    operation->size = atomic->size;
    ucp_request_param_t parameters = ucx_operation_parameters(operation);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    parameters.datatype = ucp_dt_make_contig(atomic->size);
    parameters.reply_buffer = &operation->atomic.result;
    if (atomic->previous || compares || atomic->op == WEFT_ATOMIC_SWAP)
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    ucx_operation_add_request(
        operation, ucp.atomic_op_nbx(link->ep, opcodes[atomic->op], &operation->atomic.operand, 1,
                                     atomic->remote, start.rkey, &parameters));
    return ucx_operation_start(operation, link);
}

enum weft_result ucx_flush(struct weft_endpoint *endpoint, struct weft_completion *completion)
{
    struct ucx_link *link = ucx_link_of(endpoint);
    struct start start = begin(link, OPERATION_ACCESS, NULL, completion);
    if (!start.operation)
        return start.result;
    add_flush(start.operation, link);
    return ucx_operation_start(start.operation, link);
}
