#include "tools/profile/traffic.h"

#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "objects/topology.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct counted_message {
    int64_t bytes;
    int peer; /* a rank of this job, or NO_PEER */
};

/* What a persistent request sends on each start. */
struct persistent_traffic {
    struct counted_message *messages;
    int count;
};

static int64_t *sent_to;                      /* by rank */
static struct persistent_traffic *persistent; /* by the request's index */
static size_t persistent_count;
static int cell_step;

int traffic_start(void)
{
    cell_step = map_step(this_job.size);
    sent_to = calloc((size_t)this_job.size, sizeof *sent_to);
    return sent_to ? 0 : fail_no_memory("the profile");
}

static void count_message(struct timed_call *call, struct counted_message message, bool fetched)
{
    struct traffic_totals *totals = &own_record->summary.traffic;
    struct size_class *class = &totals->sizes[size_class_of(message.bytes)];
    class->messages++;
    class->bytes += message.bytes;
    call->bytes += message.bytes;
    if (message.peer == NO_PEER)
        return;
    assert(message.peer >= 0 && message.peer < this_job.size);
    (fetched ? totals->fetched : totals->sent)[message.peer / cell_step] += message.bytes;
    if (!fetched && (sent_to[message.peer] += message.bytes) > totals->most_sent) {
        totals->most_sent = sent_to[message.peer];
        totals->most_sent_to = message.peer;
    }
}

static bool is_self(const struct comm *comm, int rank)
{
    return !comm->inter && rank == comm->rank;
}

static int destination_count(const struct call_traffic *traffic)
{
    const struct comm *comm = traffic->comm;
    if (!traffic->type && !traffic->types)
        return 0;
    switch (traffic->direction) {
    case TO_ONE:
    case FROM_ONE:
        return traffic->rank >= 0;
    case TO_ROOT:
        return traffic->rank >= 0 && !is_self(comm, traffic->rank);
    case FROM_ROOT:
        return traffic->rank == WEFT_ROOT || is_self(comm, traffic->rank) ? comm->remote_size : 0;
    case TO_ALL:
        return comm->remote_size;
    case TO_NEIGHBOURS:
        return comm->topology->destination_count;
    default:
        return comm->size > 1 || comm->inter;
    }
}

/* False if nothing goes to that destination. Of several, those with no data do not count. */
static bool message_for(const struct call_traffic *traffic, int index,
                        struct counted_message *message)
{
    const struct comm *comm = traffic->comm;
    int64_t count = traffic->counts ? traffic->counts[index] : traffic->count;
    const struct datatype *type = traffic->types ? traffic->types[index] : traffic->type;
    *message =
        (struct counted_message){.bytes = count > 0 ? count * type->size : 0, .peer = NO_PEER};
    int rank = traffic->rank;
    switch (traffic->direction) {
    case TO_NOBODY:
        return true;
    case FROM_ROOT:
    case TO_ALL:
        rank = index;
        if (is_self(comm, rank) || message->bytes == 0)
            return false;
        break;
    case TO_NEIGHBOURS:
        rank = comm->topology->destinations[index];
        if (rank == WEFT_PROC_NULL || message->bytes == 0)
            return false;
        break;
    default:
        break;
    }
    int process = group_process(comm->remote_group, rank);
    if (process < this_job.size)
        message->peer = process;
    return true;
}

/* Without memory for it, the request's traffic goes uncounted. */
static void store_persistent(const struct call_traffic *traffic, int destinations)
{
    size_t index = traffic->persistent->object.index;
    if (index >= persistent_count) {
        struct persistent_traffic *more = reallocarray(persistent, 2 * index, sizeof *more);
        if (!more)
            return;
        memset(more + persistent_count, 0, (2 * index - persistent_count) * sizeof *more);
        persistent = more;
        persistent_count = 2 * index;
    }
    struct persistent_traffic *stored = &persistent[index];
    free(stored->messages);
    *stored = (struct persistent_traffic){
        .messages = calloc(MAX(destinations, 1), sizeof(struct counted_message))};
    for (int i = 0; stored->messages && i < destinations; i++)
        stored->count += message_for(traffic, i, &stored->messages[stored->count]);
}

NOINLINE void traffic_count(struct timed_call *call, const struct call_traffic *traffic)
{
    int destinations = destination_count(traffic);
    if (traffic->persistent) {
        store_persistent(traffic, destinations);
        return;
    }
    for (int i = 0; i < destinations; i++) {
        struct counted_message message;
        if (!message_for(traffic, i, &message))
            continue;
        count_message(call, message, traffic->direction == FROM_ONE);
        if (destinations == 1)
            call->peer = message.peer;
        if (traffic->is_one_sided && message.peer != NO_PEER)
            own_record->summary.traffic.targeted[message.peer / cell_step]++;
    }
}

void traffic_count_starts(struct timed_call *call, struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++) {
        size_t index = requests[i]->object.index;
        for (int part = 0; index < persistent_count && part < persistent[index].count; part++)
            count_message(call, persistent[index].messages[part], false);
    }
}
