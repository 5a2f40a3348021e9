#include "p2p/rendezvous/rdma_access.h"

#include "base/parameter.h"
#include "transport/registry.h"

#include <unistd.h>

static const unsigned uses_of[RDMA_PURPOSES] = {
    [RDMA_TO_PUT] = WEFT_PUT_FROM,
    [RDMA_TO_GET] = WEFT_GET_INTO,
    [RDMA_TO_RECEIVE] = WEFT_PEERS_WRITE,
    [RDMA_AS_WINDOW] = WEFT_PEERS_READ | WEFT_PEERS_WRITE,
};

static struct nic_registrar {
    struct registrar registrar;
    const struct weft_transport *transport;
    uint32_t rail;
    unsigned uses;
    bool limits_access;
} registrars[RDMA_PURPOSES][TRANSPORT_LIMIT * WEFT_RAIL_LIMIT];

static void *nic_register(struct registrar *registrar, void *start, size_t size)
{
    const struct nic_registrar *nic = CONTAINER_OF(registrar, struct nic_registrar, registrar);
    if (nic->limits_access)
        return nic->transport->reg_for(nic->rail, start, size, nic->uses);
    size_t page = (size_t)getpagesize(), lead = (uintptr_t)start % page;
    return nic->transport->reg(nic->rail, (char *)start - lead, round_up(lead + size, page),
                               nic->uses != WEFT_PUT_FROM);
}

static void nic_deregister(struct registrar *registrar, void *region)
{
    CONTAINER_OF(registrar, struct nic_registrar, registrar)->transport->dereg(region);
}

static bool nic_serves(const struct nic_registrar *nic, const struct weft_endpoint *rail)
{
    return nic->transport == rail->transport && nic->rail == rail->rail;
}

/* What is open to peers may outlive its use only behind a key that nobody can guess. */
static bool may_cache(const struct weft_endpoint *rail, enum rdma_purpose purpose)
{
    bool is_open = purpose == RDMA_TO_RECEIVE || !(rail->traits & WEFT_LIMITS_ACCESS) ||
                   (purpose == RDMA_TO_GET && rail->traits & WEFT_GET_OPENS);
    return purpose != RDMA_AS_WINDOW &&
           (!is_open || rail->traits & WEFT_SECRET_KEYS || parameters.registration_cache_all);
}

bool rdma_may_cache(const struct weft_endpoint *rail, const void *start, size_t size,
                    enum rdma_purpose purpose)
{
    return may_cache(rail, purpose) && registration_is_cacheable(start, size);
}

struct registration *rdma_register(const struct weft_endpoint *rail, const void *start, size_t size,
                                   enum rdma_purpose purpose)
{
    for (size_t i = 0; i < COUNT_OF(registrars[purpose]); i++) {
        struct nic_registrar *nic = &registrars[purpose][i];
        if (!nic->transport)
            *nic = (struct nic_registrar){
                .registrar = {nic_register, nic_deregister, !may_cache(rail, purpose)},
                .transport = rail->transport,
                .rail = rail->rail,
                .uses = uses_of[purpose],
                .limits_access = rail->traits & WEFT_LIMITS_ACCESS};
        if (nic_serves(nic, rail))
            return registration_acquire(&nic->registrar, start, size);
    }
    return NULL;
}

bool rdma_is_registered_on(const struct registration *registration,
                           const struct weft_endpoint *rail)
{
    return nic_serves(CONTAINER_OF(registration->registrar, struct nic_registrar, registrar), rail);
}

void rdma_access_abandon(struct rdma_access *access)
{
    if (access->registration)
        registration_release(access->registration);
    access->registration = NULL;
}

static void access_ended(struct weft_completion *completion, bool succeeded)
{
    struct rdma_access *access = CONTAINER_OF(completion, struct rdma_access, completion);
    rdma_access_abandon(access);
    access->ended(access, succeeded);
}

bool rdma_access_start(struct rdma_access *access)
{
    struct weft_endpoint *rail = access->rail;
    if (!access->registration && access->size <= rail->remote_limit)
        access->registration = rdma_register(rail, access->local, access->size,
                                             access->put ? RDMA_TO_PUT : RDMA_TO_GET);
    enum weft_result result = WEFT_FAILED;
    if (access->registration) {
        struct weft_access wanted = {access->local, access->registration->region, access->remote,
                                     access->key, access->size};
        access->completion.complete = access_ended;
        result = (access->put ? rail->transport->put : rail->transport->get)(rail, &wanted,
                                                                             &access->completion);
    }
    if (result == WEFT_DONE || result == WEFT_FAILED)
        access_ended(&access->completion, result == WEFT_DONE);
    return result != WEFT_AGAIN;
}
