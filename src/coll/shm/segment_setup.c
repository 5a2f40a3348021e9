/* Creating and leaving shared segments. Rank 0 owns the memory, and frees it when the last
 * member has left. */
#include "base/counter.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "coll/collective.h"
#include "coll/shm/segment.h"

#include <stdlib.h>
#include <sys/mman.h>

#define NO_TOKEN UINT64_MAX

struct coll_segment_header {
    _Alignas(struct coll_flag) _Atomic int users; /* members other than rank 0 that have not left */
    _Atomic int cpus[SEGMENT_RANK_LIMIT];
};

static struct list released = LIST_EMPTY(released); /* left by rank 0, but perhaps not by others */
static int segment_count;

static void destroy(struct coll_segment *segment)
{
    if (segment->header && segment->rank == 0)
        segment->transport->unshare(segment->header, segment->mapped, segment->token);
    else if (segment->header)
        munmap(segment->header, segment->mapped);
    segment_count--;
    free(segment);
}

static void destroy_released(void)
{
    LIST_FOR_EACH_SAFE (link, &released) {
        struct coll_segment *segment = CONTAINER_OF(link, struct coll_segment, link);
        /* Acquire: the other members have finished reading. */
        if (atomic_load_explicit(&segment->header->users, memory_order_acquire) == 0) {
            list_remove(link);
            destroy(segment);
        }
    }
}

void coll_segment_leave(struct coll_segment *segment)
{
    coll_segment_add_to_digests(segment);
    if (segment->rank == 0) {
        list_append(&released, &segment->link);
    } else {
        atomic_fetch_sub_explicit(&segment->header->users, 1, memory_order_release);
        destroy(segment);
    }
    destroy_released();
}

static size_t slots_size(const struct coll_segment *segment)
{
    return segment->size * DATA_SLOTS * segment->capacity;
}

static void set_sizes(struct coll_segment *segment, bool large)
{
    int64_t piece = large ? parameters.coll_shared_piece_size : 0;
    int others = segment->size - 1;
    segment->capacity = large ? LARGE_CAPACITY : SMALL_CAPACITY;
    segment->bcast_buffer_size = piece / 4 & -CACHE_LINE;
    segment->pair_buffer_size = piece / others & -CACHE_LINE;
    segment->mapped = sizeof(struct coll_segment_header) +
                      segment->size * FLAG_SLOTS * sizeof(struct coll_flag) + slots_size(segment) +
                      FLAG_SLOTS * segment->bcast_buffer_size +
                      segment->size * others * segment->pair_buffer_size;
}

static void set_addresses(struct coll_segment *segment)
{
    if (this_job.oversubscribed && segment->size >= this_job.local_size)
        segment->cpus = segment->header->cpus;
    segment->flags = (struct coll_flag *)(segment->header + 1);
    segment->data = (char *)(segment->flags + segment->size * FLAG_SLOTS);
    segment->bcast_buffers = segment->data + slots_size(segment);
    segment->pair_buffers = segment->bcast_buffers + FLAG_SLOTS * segment->bcast_buffer_size;
}

static bool find_peers(struct coll_segment *segment, const struct group *group)
{
    for (int member = 0; member < segment->size; member++) {
        if (member == segment->rank)
            continue;
        struct weft_peer *peer;
        if (peer_get(group_process(group, member), &peer) != 0 || peer->error ||
            !peer_shares_memory(peer))
            return false;
        segment->peers[member] = peer;
        segment->transport = peer->rails[0]->transport;
    }
    return segment->transport != NULL;
}

/* A segment without its memory, or NULL if this member cannot have one. */
static struct coll_segment *prepare(const struct comm *comm, bool large)
{
    destroy_released();
    if (segment_count >= parameters.coll_shared_limit)
        return NULL;
    struct coll_segment *segment =
        calloc(1, sizeof *segment + comm->size * sizeof(struct weft_peer *));
    if (!segment)
        return NULL;
    segment_count++;
    segment->rank = comm->rank;
    segment->size = comm->size;
    segment->comm_error = &comm->closed_error;
    set_sizes(segment, large);
    list_init(&segment->queue);
    if (find_peers(segment, comm->group))
        return segment;
    destroy(segment);
    return NULL;
}

static uint64_t share(struct coll_segment *segment)
{
    segment->header = segment->transport->share(segment->mapped, &segment->token);
    if (!segment->header)
        return NO_TOKEN;
    atomic_store_explicit(&segment->header->users, segment->size - 1, memory_order_relaxed);
    return segment->token;
}

/* Does nothing at rank 0. A message from rank 0 has arrived, so the first try to attach is
 * final. */
static void attach(struct coll_segment *segment, uint64_t token)
{
    const struct weft_peer *owner = segment->peers[0];
    void *memory;
    if (owner && !owner->error &&
        segment->transport->attach(owner->rails[0], token, segment->mapped, &memory) == WEFT_DONE)
        segment->header = memory;
}

/* An allgather of one word in which every member sends to every other. That connects all pairs,
 * so any member can then wake any other. */
static int allgather_word(struct comm *comm, uint64_t word, uint64_t words[SEGMENT_RANK_LIMIT])
{
    int64_t ones[SEGMENT_RANK_LIMIT], displacements[SEGMENT_RANK_LIMIT];
    for (int member = 0; member < comm->size; member++) {
        ones[member] = 1;
        displacements[member] = member;
    }
    struct datatype *type = datatype_predefined(WEFT_UINT64_T);
    struct collective call = {.kind = COLL_ALLTOALLV,
                              .send = {.first = span_of(&word, 1, type), .repeated = true},
                              .receive = {.first = span_of(words, 0, type),
                                          .counts = ones,
                                          .displacements = displacements}};
    return collective_run(&call, comm);
}

static int map_on_all_members(struct comm *comm, struct coll_segment *segment, bool *all_have_it)
{
    uint64_t words[SEGMENT_RANK_LIMIT];
    TRY(allgather_word(comm, segment && comm->rank == 0 ? share(segment) : NO_TOKEN, words));
    if (words[0] == NO_TOKEN)
        return 0;
    if (segment)
        attach(segment, words[0]);
    TRY(allgather_word(comm, segment && segment->header, words));
    *all_have_it = true;
    for (int member = 0; member < comm->size; member++)
        *all_have_it &= words[member];
    return 0;
}

int coll_segment_create(struct comm *comm, bool large, struct coll_segment **made)
{
    struct coll_segment *segment = prepare(comm, large);
    bool all_have_it = false;
    int error = map_on_all_members(comm, segment, &all_have_it);
    *made = NULL;
    if (segment && all_have_it) {
        set_addresses(segment);
        counters.coll_shared_areas++;
        *made = segment;
    } else if (segment && segment->header && error) {
        coll_segment_leave(segment); /* others may have had no error */
    } else if (segment) {
        destroy(segment);
    }
    return error;
}
