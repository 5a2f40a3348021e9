/* A mapped window is one shared segment of rank 0: all control blocks, then each rank's memory. */
#include "rma/allocate.h"

#include "base/parameter.h"
#include "coll/coll.h"
#include "op/op.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int rma_all_true(struct comm *comm, bool *truth)
{
    int mine = *truth, all = 0;
    TRY(weft_allreduce(&mine, &all, 1, datatype_predefined(WEFT_INT), op_predefined(WEFT_MIN),
                       comm));
    *truth = all;
    return 0;
}

/* Rank 0 makes the mapping with the transport that reaches rank 1. NULL if they share no memory. */
static struct weft_peer *mapping_partner(const struct window *window)
{
    struct weft_peer *peer;
    if (window->size == 1 ||
        rma_peer_connect(window, &window->peers[window->rank == 0], &peer) != 0)
        return NULL;
    return peer_shares_memory(peer) ? peer : NULL;
}

void rma_memory_prepare(const struct window *window, const struct info *info,
                        struct rma_rank_info *own)
{
    int64_t page = getpagesize(), asked = info_get_number(info, "mpi_minimum_memory_alignment", 1);
    bool shared = window->flavor == WEFT_WIN_FLAVOR_SHARED;
    if (asked < 1 || (asked & (asked - 1)) != 0)
        asked = 1;
    own->alignment = MAX(asked, own->size >= page ? page : CACHE_LINE);
    if (shared && window->rank > 0 && !info_get_flag(info, "alloc_shared_noncontig", false))
        own->alignment = 1;
    bool wanted = shared || (parameters.rma_shared_memory && own->alignment <= page);
    own->can_map = wanted && mapping_partner(window);
}

/* Gives the size of the mapping, or 0 if it is too large. Sets each rank's base if there is a
 * mapping. */
static size_t lay_out(struct window *window, const struct rma_rank_info *infos, char *mapping)
{
    size_t end = (size_t)window->size * sizeof(struct rma_control_block);
    for (int rank = 0; rank < window->size; rank++) {
        size_t start = round_up(end, (size_t)MIN(infos[rank].alignment, getpagesize()));
        end = start + (size_t)infos[rank].size;
        if (end > INT64_MAX / 2)
            return 0;
        if (mapping) {
            window->peers[rank].base = mapping + start;
            window->peers[rank].reachable = true;
        }
    }
    return end;
}

static void *attach(struct weft_peer *owner, uint64_t token, size_t size)
{
    void *mapping = NULL;
    while (!owner->error &&
           owner->rails[0]->transport->attach(owner->rails[0], token, size, &mapping) == WEFT_AGAIN)
        window_poll();
    return mapping;
}

static void unmap(struct window *window)
{
    if (window->control && window->mapping_owner)
        window->mapping_owner->unshare(window->control, window->mapping_size,
                                       window->mapping_token);
    else if (window->control)
        munmap(window->control, window->mapping_size);
    window->control = NULL;
}

/* Leaves `control` NULL on all ranks unless all succeed. */
static int map(struct window *window, const struct rma_rank_info *infos, struct comm *comm)
{
    struct weft_peer *partner = mapping_partner(window);
    window->mapping_size = lay_out(window, infos, NULL);
    if (window->rank == 0 && partner && window->mapping_size > 0) {
        window->mapping_owner = partner->rails[0]->transport;
        window->control =
            window->mapping_owner->share(window->mapping_size, &window->mapping_token);
    }
    uint64_t segment[2] = {window->control != NULL, window->mapping_token};
    TRY(weft_bcast(segment, sizeof segment, datatype_predefined(WEFT_BYTE), 0, comm));
    if (window->rank > 0 && partner && segment[0])
        window->control = attach(partner, segment[1], window->mapping_size);
    bool mapped = window->control != NULL;
    TRY(rma_all_true(comm, &mapped));
    if (mapped)
        lay_out(window, infos, (char *)window->control);
    else
        unmap(window);
    return 0;
}

int rma_memory_allocate(struct window *window, const struct rma_rank_info *infos, struct comm *comm)
{
    const struct rma_rank_info *own = &infos[window->rank];
    bool possible = true;
    for (int rank = 0; rank < window->size; rank++)
        possible &= infos[rank].can_map;
    if (possible)
        TRY(map(window, infos, comm));
    if (window->control)
        return 0;
    if (window->flavor == WEFT_WIN_FLAVOR_SHARED && window->size > 1)
        return possible ? fail_no_memory("a shared window")
                        : fail(WEFT_ERR_RMA_SHARED,
                               "not all ranks of the communicator share memory; make it with "
                               "MPI_Comm_split_type(MPI_COMM_TYPE_SHARED), and keep shm among "
                               "WEFT_TRANSPORTS");
    if (posix_memalign(&window->allocation, (size_t)own->alignment, (size_t)MAX(own->size, 1)) != 0)
        return fail(WEFT_ERR_NO_MEM,
                    "out of memory for a window of %" PRId64 " bytes; ask for less", own->size);
    window->peers[window->rank].base = window->allocation;
    return 0;
}

void rma_memory_free(struct window *window)
{
    assert(!window->control || !window->allocation);
    unmap(window);
    free(window->allocation);
}
