/* One NIC's libfabric objects, and its pool of registered bounce buffers. */
#include "ofi.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SLAB_SIZE = SLAB_BUFFERS * BUFFER_SIZE,
    SLAB_LIMIT = 32,
    INJECT_LIMIT = 256, /* injecting copies once more, which pays only for tiny packets */
};

/* Where we choose the rkeys, only one that cannot be guessed keeps other processes out. */
static uint64_t fresh_key(const struct ofi_rail *rail)
{
    static _Atomic uint64_t next_serial;
    uint8_t digest[WEFT_PROOF_SIZE] = {0};
    uint64_t serial = ++next_serial;
    ofi.host->prove(&ofi.host->name, &serial, sizeof serial, digest);
    uint64_t key;
    memcpy(&key, digest, sizeof key);
    size_t size = rail->info->domain_attr->mr_key_size;
    return size < sizeof key ? key % (UINT64_C(1) << 8 * size) : key;
}

int ofi_rail_register(struct ofi_rail *rail, void *start, size_t size, uint64_t access,
                      struct fid_mr **region)
{
    int error = fi_mr_reg(rail->domain, start, size, access, 0, fresh_key(rail), 0, region, NULL);
    if (error || !(rail->info->domain_attr->mr_mode & FI_MR_ENDPOINT))
        return error;
    if ((error = fi_mr_bind(*region, &rail->endpoint->fid, 0)) || (error = fi_mr_enable(*region)))
        fi_close(&(*region)->fid);
    return error;
}

void ofi_operation_release(struct ofi_rail *rail, struct ofi_operation *operation)
{
    operation->link = NULL;
    operation->next = rail->free;
    rail->free = operation;
}

/* Atomics have their values there. On iWARP, where ofi_rxm sends those in packets, a region that
 * is read into would be open to peers. */
static uint64_t slab_access(const struct ofi_rail *rail)
{
    return FI_SEND | FI_RECV | (rail->traits & WEFT_GET_OPENS ? 0 : FI_READ | FI_WRITE);
}

static bool add_slab(struct ofi_rail *rail)
{
    struct ofi_slab *slab = ofi_allocate(sizeof *slab);
    if (!slab)
        return false;
    slab->memory =
        mmap(NULL, SLAB_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* Were a child to share these pages, our next write could move us off the pinned ones. */
    if (slab->memory == MAP_FAILED || madvise(slab->memory, SLAB_SIZE, MADV_DONTFORK) ||
        ofi_rail_register(rail, slab->memory, SLAB_SIZE, slab_access(rail), &slab->region)) {
        if (slab->memory != MAP_FAILED)
            munmap(slab->memory, SLAB_SIZE);
        free(slab);
        return false;
    }
    for (int i = 0; i < SLAB_BUFFERS; i++) {
        slab->operations[i].buffer = (struct ofi_packet_header *)(slab->memory + i * BUFFER_SIZE);
        slab->operations[i].descriptor = fi_mr_desc(slab->region);
        ofi_operation_release(rail, &slab->operations[i]);
    }
    slab->next = rail->slabs;
    rail->slabs = slab;
    rail->slab_count++;
    return true;
}

struct ofi_operation *ofi_operation_take(struct ofi_rail *rail, enum ofi_operation_type type)
{
    /* Stopped peers may hold every buffer, and the others must still get their acks. */
    bool may_grow = rail->slab_count < SLAB_LIMIT || type == OPERATION_CONTROL;
    if (!rail->free && !(may_grow && add_slab(rail)))
        return NULL;
    struct ofi_operation *operation = rail->free;
    rail->free = operation->next;
    operation->type = type;
    return operation;
}

/* Others, such as psm2 and psm3, give a descriptor that only their own polling makes readable. */
static bool wakes_on_arrival(const struct fi_info *info)
{
    return strstr(info->fabric_attr->prov_name, "ofi_rxm") || ofi_provider_is(info, "tcp") ||
           ofi_provider_is(info, "net") || ofi_provider_is(info, "cxi") ||
           ofi_provider_is(info, "efa");
}

static int open_queue(struct ofi_rail *rail)
{
    struct fi_cq_attr attributes = {
        .size = SLAB_LIMIT * SLAB_BUFFERS, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (wakes_on_arrival(rail->info) &&
        fi_cq_open(rail->domain, &attributes, &rail->queue, NULL) == 0) {
        if (fi_control(&rail->queue->fid, FI_GETWAIT, &rail->wait_descriptor) == 0)
            return 0;
        fi_close(&rail->queue->fid);
    }
    rail->queue = NULL;
    rail->wait_descriptor = -1;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(rail->domain, &attributes, &rail->queue, NULL);
}

/* efa aborts the process if an operation of its own fails and it has no queue to report that to.
 * opx and psm3 refuse one. */
static int bind_event_queue(struct ofi_rail *rail)
{
    if (!ofi_provider_is(rail->info, "efa"))
        return 0;
    struct fi_eq_attr attributes = {.wait_obj = FI_WAIT_NONE};
    int error = fi_eq_open(rail->fabric, &attributes, &rail->events, NULL);
    return error ? error : fi_ep_bind(rail->endpoint, &rail->events->fid, 0);
}

/* iWARP answers a read with a write to the reader's buffer. The kernel calls such a NIC RNIC. */
static bool is_iwarp(const char *nic)
{
    char path[PATH_MAX], type[32] = "";
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/node_type", nic);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_known = fgets(type, sizeof type, file);
    fclose(file);
    return is_known && strstr(type, "RNIC");
}

static uint32_t traits_of(const struct fi_domain_attr *domain)
{
    bool pins = domain->mr_mode & (FI_MR_ALLOCATED | FI_MR_BASIC);
    bool takes_our_keys = !(domain->mr_mode & (FI_MR_PROV_KEY | FI_MR_BASIC));
    return (pins ? 0 : WEFT_REGISTERS_FREELY) |
           (takes_our_keys && domain->mr_key_size >= sizeof(uint64_t) ? WEFT_SECRET_KEYS : 0) |
           (is_iwarp(domain->name) ? WEFT_GET_OPENS : 0);
}

/* ofi_rxm passes reads and writes to one queue pair of the NIC, but sends atomics in packets. It
 * accepts FI_DELIVERY_COMPLETE, but completes a write once the peer's NIC has acknowledged it. */
static uint32_t offload_of(const struct fi_info *info)
{
    if (ofi_provider_is(info, "cxi"))
        return 0;
    return WEFT_SOFTWARE_ATOMICS |
           (ofi_provider_is(info, "verbs;ofi_rxm") ? WEFT_NIC_ACCESSES | WEFT_LATE_PUTS : 0);
}

int ofi_rail_open(struct ofi_rail *rail)
{
    struct fi_info *info = rail->info;

    snprintf(rail->description, sizeof rail->description, "%s on %s", info->fabric_attr->prov_name,
             info->domain_attr->name);
    rail->connects =
        strstr(info->fabric_attr->prov_name, "ofi_rxm") || ofi_provider_is(info, "tcp");
    rail->traits = traits_of(info->domain_attr) | offload_of(info);
    /* The provider `sockets` keeps an injected packet for some later poll, and never says which. */
    size_t inject_size = ofi_provider_is(info, "sockets") ? 0 : info->tx_attr->inject_size;
    rail->inject_limit = inject_size < INJECT_LIMIT ? inject_size : INJECT_LIMIT;

    struct fi_av_attr table = {.type = info->domain_attr->av_type,
                               .count = (size_t)ofi.host->job_size};
    int error;
    if ((error = libfabric.fabric(info->fabric_attr, &rail->fabric, NULL)) ||
        (error = fi_domain(rail->fabric, info, &rail->domain, NULL)) ||
        (error = fi_av_open(rail->domain, &table, &rail->addresses, NULL)) ||
        (error = open_queue(rail)) ||
        (error = fi_endpoint(rail->domain, info, &rail->endpoint, NULL)) ||
        (error = fi_ep_bind(rail->endpoint, &rail->addresses->fid, 0)) ||
        (error = fi_ep_bind(rail->endpoint, &rail->queue->fid, FI_TRANSMIT | FI_RECV)) ||
        (error = bind_event_queue(rail)) || (error = fi_enable(rail->endpoint)) ||
        (error = ofi_post_receives(rail)))
        return error;
    rail->atomics_32 = ofi_atomics_offered(rail, FI_UINT32);
    rail->atomics_64 = ofi_atomics_offered(rail, FI_UINT64);
    /* With buffers for sending from the start, a message can always go by frames. */
    return add_slab(rail) ? 0 : -FI_ENOMEM;
}

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

void ofi_rail_close(struct ofi_rail *rail)
{
    /* Closing the endpoint ends the posted receives, but may be refused while regions are bound. */
    bool busy = CLOSE(rail->endpoint) == -FI_EBUSY;
    for (struct ofi_slab *slab = rail->slabs; slab; slab = slab->next)
        CLOSE(slab->region);
    if (busy)
        CLOSE(rail->endpoint);
    CLOSE(rail->events);
    CLOSE(rail->queue);
    CLOSE(rail->addresses);
    CLOSE(rail->domain);
    CLOSE(rail->fabric);
    while (rail->slabs) {
        struct ofi_slab *slab = rail->slabs;
        rail->slabs = slab->next;
        munmap(slab->memory, SLAB_SIZE);
        free(slab);
    }
    libfabric.freeinfo(rail->info);
    *rail = (struct ofi_rail){0};
}
