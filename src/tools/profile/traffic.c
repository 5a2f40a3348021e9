#include "tools/profile/traffic.h"

#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "objects/topology.h"

#include <stdlib.h>
#include <string.h>

struct parcel {
    int64_t bytes;
    int peer; /* a rank of this job, or NO_PEER */
};

/* What a persistent request sends on each start. */
struct manifest {
    struct parcel *parcels;
    int count;
};

static struct traffic totals;
static int64_t *sent_to;           /* by rank */
static struct manifest *manifests; /* by the request's index */
static size_t manifest_count;

int traffic_start(void)
{
    sent_to = calloc((size_t)this_job.size, sizeof *sent_to);
    return sent_to ? 0 : fail_no_memory("the profile");
}

static void count_parcel(struct timed_call *call, struct parcel parcel, bool fetched)
{
    struct size_class *class = &totals.sizes[size_class_of(parcel.bytes)];
    class->messages++;
    class->bytes += parcel.bytes;
    call->bytes += parcel.bytes;
    if (parcel.peer == NO_PEER)
        return;
    if (fetched)
        totals.fetched[parcel.peer / map_step(this_job.size)] += parcel.bytes;
    else
        sent_to[parcel.peer] += parcel.bytes;
}

static bool is_self(const struct comm *comm, int rank)
{
    return !comm->inter && rank == comm->rank;
}

static int destination_count(const struct movement *movement)
{
    const struct comm *comm = movement->comm;
    if (!movement->type && !movement->types)
        return 0;
    switch (movement->direction) {
    case TO_ONE:
    case FROM_ONE:
        return movement->rank >= 0;
    case TO_ROOT:
        return movement->rank >= 0 && !is_self(comm, movement->rank);
    case FROM_ROOT:
        return movement->rank == WEFT_ROOT || is_self(comm, movement->rank) ? comm->remote_size : 0;
    case TO_ALL:
        return comm->remote_size;
    case TO_NEIGHBOURS:
        return comm->topology->destination_count;
    default:
        return comm->size > 1 || comm->inter;
    }
}

/* False if nothing goes to that destination. Of several, those with no data do not count. */
static bool parcel_for(const struct movement *movement, int index, struct parcel *parcel)
{
    const struct comm *comm = movement->comm;
    int64_t count = movement->counts ? movement->counts[index] : movement->count;
    const struct datatype *type = movement->types ? movement->types[index] : movement->type;
    *parcel = (struct parcel){.bytes = count > 0 ? count * type->size : 0, .peer = NO_PEER};
    int rank = movement->rank;
    switch (movement->direction) {
    case TO_NOBODY:
        return true;
    case FROM_ROOT:
    case TO_ALL:
        rank = index;
        if (is_self(comm, rank) || parcel->bytes == 0)
            return false;
        break;
    case TO_NEIGHBOURS:
        rank = comm->topology->destinations[index];
        if (rank == WEFT_PROC_NULL || parcel->bytes == 0)
            return false;
        break;
    default:
        break;
    }
    int process = group_process(comm->remote_group, rank);
    if (process < this_job.size)
        parcel->peer = process;
    return true;
}

/* Without memory for it, the request's traffic goes uncounted. */
static void keep_manifest(const struct movement *movement, int destinations)
{
    size_t index = movement->persistent->object.index;
    if (index >= manifest_count) {
        struct manifest *more = reallocarray(manifests, 2 * index, sizeof *more);
        if (!more)
            return;
        memset(more + manifest_count, 0, (2 * index - manifest_count) * sizeof *more);
        manifests = more;
        manifest_count = 2 * index;
    }
    struct manifest *manifest = &manifests[index];
    free(manifest->parcels);
    *manifest = (struct manifest){.parcels = calloc(MAX(destinations, 1), sizeof(struct parcel))};
    for (int i = 0; manifest->parcels && i < destinations; i++)
        manifest->count += parcel_for(movement, i, &manifest->parcels[manifest->count]);
}

NOINLINE void traffic_note(struct timed_call *call, const struct movement *movement)
{
    int destinations = destination_count(movement);
    if (movement->persistent) {
        keep_manifest(movement, destinations);
        return;
    }
    for (int i = 0; i < destinations; i++) {
        struct parcel parcel;
        if (!parcel_for(movement, i, &parcel))
            continue;
        count_parcel(call, parcel, movement->direction == FROM_ONE);
        if (destinations == 1)
            call->peer = parcel.peer;
    }
}

void traffic_note_starts(struct timed_call *call, struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++) {
        size_t index = requests[i]->object.index;
        for (int part = 0; index < manifest_count && part < manifests[index].count; part++)
            count_parcel(call, manifests[index].parcels[part], false);
    }
}

void traffic_summarize(struct traffic *traffic)
{
    *traffic = totals;
    for (int rank = 0; rank < this_job.size; rank++) {
        traffic->sent[rank / map_step(this_job.size)] += sent_to[rank];
        if (sent_to[rank] > traffic->most_sent) {
            traffic->most_sent = sent_to[rank];
            traffic->most_sent_to = rank;
        }
    }
}
