/* Links: the one endpoint to a remote instance, from `reach` to `disconnect`. */
#include "ucx.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { ALL_ATOMICS = (2 << WEFT_ATOMIC_COMPARE_SWAP) - 1 };

static int compare_remotes(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct weft_remote));
}

struct ucx_link *ucx_link_find(struct ucx_instance *instance, const struct weft_remote *remote)
{
    char **node = tfind(remote, &instance->links_by_remote, compare_remotes);
    return node ? (struct ucx_link *)(*node - offsetof(struct ucx_link, remote)) : NULL;
}

static bool assign_number(struct ucx_instance *instance, struct ucx_link *link)
{
    link->number = instance->link_count ? instance->link_count : FIRST_LINK_NUMBER;
    if (link->number >= instance->link_capacity) {
        uint32_t capacity = 2 * link->number;
        struct ucx_link **links = reallocarray(instance->links, capacity, sizeof(void *));
        if (!links)
            return false;
        memset(links + instance->link_count, 0, (capacity - instance->link_count) * sizeof(void *));
        instance->links = links;
        instance->link_capacity = capacity;
    }
    instance->links[link->number] = link;
    instance->link_count = link->number + 1;
    return ucx_set_link_handler(instance, link->number, link);
}

static void free_link(struct ucx_link *link)
{
    struct ucx_instance *instance = ucx_owner_of(link);
    if (ucx_link_numbered(instance, link->number)) {
        instance->links[link->number] = NULL;
        ucx_set_link_handler(instance, link->number, NULL);
    }
    tdelete(&link->remote, &instance->links_by_remote, compare_remotes);
    free(link->address);
    free(link);
}

int ucx_reach(struct weft_instance *base, struct weft_peer *peer, const struct weft_remote *remote,
              const void *address, size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT])
{
    struct ucx_instance *instance = ucx_instance_of(base);
    if (size == 0)
        return 0;
    struct ucx_link *link = malloc(sizeof *link);
    if (!link)
        return -1;
    *link = (struct ucx_link){
        .endpoint = {.transport = &weft_transport,
                     .instance = base,
                     .peer = peer,
                     .description = ucx.description,
                     .traits = WEFT_NEEDS_REGISTRATION | WEFT_ALWAYS_OPENS | WEFT_OFFERS,
                     .frame_limit = ucx.frame_limit,
                     .eager_limit = ucx.eager_limit,
                     .bulk_limit = BULK_LIMIT,
                     .remote_limit = INT32_MAX,
                     /* Messages are left to UCX's own protocols. */
                     .remote_threshold = SIZE_MAX,
                     .atomics_32 = ALL_ATOMICS,
                     .atomics_64 = ALL_ATOMICS},
        .remote = *remote,
        .address = malloc(size)};
    if (!link->address || !assign_number(instance, link) ||
        !tsearch(&link->remote, &instance->links_by_remote, compare_remotes)) {
        free_link(link);
        return -1;
    }
    link->endpoint.traits |= ucx.offload_traits;
    memcpy(link->address, address, size);
    endpoints[0] = &link->endpoint;
    return 1;
}

void ucx_link_end(struct ucx_link *link)
{
    link->state = LINK_ENDED;
    ucx.host->rail_failed(&link->endpoint, NULL);
}

/* Weft gives up only a link that has never answered, and has put nothing but frames on it. */
void ucx_abandon(struct weft_endpoint *endpoint)
{
    ucx_link_fail(ucx_link_of(endpoint), UCS_ERR_CANCELED);
}

void ucx_link_lose(struct ucx_link *link, ucs_status_t error)
{
    if (link->is_lost)
        return;
    link->state = LINK_ENDED;
    link->is_lost = true;
    link->error = error;
    ucx_owner_of(link)->has_errors = true;
    ucx_watch(link);
}

void ucx_link_fail(struct ucx_link *link, ucs_status_t error)
{
    if (link->state != LINK_ENDED)
        ucx_link_lose(link, error);
}

static void on_error(void *link, ucp_ep_h ep, ucs_status_t error)
{
    (void)ep;
    ucx_link_fail(link, error);
}

/* UCX can recover from a peer's death only if it is told beforehand, and then gives up zero-copy
 * transfers on many NICs. Otherwise the launcher ends the job. Both sides must say the same. */
static bool may_outlive_peer(const struct ucx_link *link)
{
    return link->remote.name.job != ucx.host->name.job || ucx.host->fault_tolerant;
}

/* Unless it is forced, what has been sent still leaves. */
static void close_ep(struct ucx_link *link, bool force)
{
    struct ucx_operation *closing = ucx_operation_take(ucx_owner_of(link), OPERATION_CLOSE);
    ucp_request_param_t parameters =
        closing ? ucx_operation_parameters(closing)
                : (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS};
    parameters.flags = force && may_outlive_peer(link) ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    ucs_status_ptr_t answer = ucp.ep_close_nbx(link->ep, &parameters);
    link->ep = NULL;
    if (closing) {
        ucx_operation_add_request(closing, answer);
        ucx_operation_start(closing, NULL);
    } else if (UCS_PTR_IS_PTR(answer)) {
        ucp.request_free(answer);
    }
}

bool ucx_link_locate(struct ucx_link *link, const void *address)
{
    if (link->ep)
        close_ep(link, false);
    ucp_ep_params_t wanted = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                              .address = address,
                              .err_mode = may_outlive_peer(link) ? UCP_ERR_HANDLING_MODE_PEER
                                                                 : UCP_ERR_HANDLING_MODE_NONE,
                              .err_handler = {on_error, link}};
    ucp_ep_h ep;
    struct ucx_shield shield = ucx_shield_begin();
    ucs_status_t status = ucp.ep_create(ucx_owner_of(link)->worker, &wanted, &ep);
    ucx_shield_end(&shield);
    if (status == UCS_OK)
        link->ep = ep;
    else
        ucx_link_fail(link, status);
    return status == UCS_OK;
}

void ucx_connect(struct weft_endpoint *endpoint)
{
    struct ucx_link *link = ucx_link_of(endpoint);
    if (link->state != LINK_NEW)
        return;
    link->state = LINK_GREETING;
    ucx_watch(link);
    if (ucx_link_locate(link, link->address))
        ucx_hello_send(link);
    free(link->address);
    link->address = NULL;
}

void ucx_disconnect(struct weft_endpoint *endpoint)
{
    struct ucx_link *link = ucx_link_of(endpoint);
    bool must_stop = link->state != LINK_OPEN;
    for (const struct ucx_operation *operation = link->operations; operation;
         operation = operation->next)
        must_stop |= operation->completion || operation->type == OPERATION_RECEIVE;
    /* Without it, a peer that still has a packet for us would wait for its ack. */
    ucx_send_control(link, CONTROL_DISCONNECT, 0, 0);
    ucx_operations_abandon(link, false);
    if (link->ep)
        close_ep(link, must_stop);
    ucx_unwatch(link);
    free_link(link);
}
