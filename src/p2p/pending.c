#include "p2p/pending.h"

#include "p2p/message.h"
#include "p2p/transfer.h"

#include <inttypes.h>

enum { MOST_SOUGHT = 8 };

struct collective_describers collective_describers;

/* Picks pending operations: one request, or else those of a channel. */
struct search {
    const struct request *request;
    enum channel channel;
    const struct object *comm; /* NULL for any */
    struct needs *needs;
    bool found;
};

void pending_for_each(void (*visit)(struct pending pending, void *context), void *context)
{
    for (uint32_t slot = 0; slot < contexts.count; slot++)
        for (int channel = 0; channel < CHANNELS; channel++)
            LIST_FOR_EACH (link, &contexts.slots[slot]->queues[channel].posted)
                visit((struct pending){CONTAINER_OF(link, struct request, link), -1}, context);
    uint32_t position = 0;
    for (const struct transfer *transfer; (transfer = transfers_next(&position));)
        if (transfer->outbound && transfer->request)
            visit((struct pending){transfer->request, transfer->size}, context);
}

static const char *tag_label(int tag, char label[NEEDS_LABEL_SIZE])
{
    snprintf(label, NEEDS_LABEL_SIZE, tag == WEFT_ANY_TAG ? "any tag" : "tag %d", tag);
    return label;
}

static need_key key_of_rank(const struct comm *comm, int rank)
{
    return rank < 0 ? 0 : key_of_process(group_process(comm->remote_group, rank));
}

/* The oldest message on `comm` from a process (or any, if that is negative) with a tag. */
static const struct message *find_stray(const struct comm *comm, int process, int tag)
{
    LIST_FOR_EACH (link, &comm->context->queues[CHANNEL_USER].unexpected) {
        const struct message *message = message_of(CONTAINER_OF(link, struct arrival, link));
        if ((process < 0 || message->peer->process == process) &&
            (tag == WEFT_ANY_TAG || message->arrival.tag == tag))
            return message;
    }
    return NULL;
}

static void tell_near_miss(const struct message *stray, const char *detail, const struct comm *comm,
                           const char *wish, const char *wanted, struct needs *needs)
{
    snprintf(needs->near_miss, sizeof needs->near_miss, "%s sent tag %d%s; rank %d waits %s%s",
             process_label(stray->peer->process), stray->arrival.tag, detail,
             group_process(comm->group, comm->rank), wish, wanted);
}

static bool miss_by_comm(const struct comm *comm, int process, int tag, struct needs *needs)
{
    uint32_t position = 0;
    for (const struct comm *other; (other = comms_next(&position));) {
        const struct message *stray = other != comm ? find_stray(other, process, tag) : NULL;
        if (!stray)
            continue;
        char detail[NEEDS_LABEL_SIZE + 8] = " on ", label[NEEDS_LABEL_SIZE];
        needs_comm_label(other, detail + strlen(detail));
        tell_near_miss(stray, detail, comm, "for it on another communicator, ",
                       needs_comm_label(comm, label), needs);
        return true;
    }
    return false;
}

/* A message that has arrived, and differs from the wanted one in one respect. */
static void find_near_miss(const struct comm *comm, int source, int tag, struct needs *needs)
{
    char label[NEEDS_LABEL_SIZE];
    int process = source < 0 ? -1 : group_process(comm->remote_group, source);
    const struct message *stray = find_stray(comm, process, WEFT_ANY_TAG);
    if (stray)
        tell_near_miss(stray, "", comm, "for ", tag_label(tag, label), needs);
    else if (!miss_by_comm(comm, process, tag, needs) && (stray = find_stray(comm, -1, tag)))
        tell_near_miss(stray, "", comm, "for it from ", needs_rank_label(comm, source, label),
                       needs);
}

/* Any rank could end the wait by revoking the communicator, if the program would outlive that. */
static void note_if_exact(const struct comm *comm, int rank, struct needs *needs)
{
    needs->exact += rank >= 0 && errhandler_is_fatal(comm->errhandler);
}

void pending_describe_message(const struct comm *comm, int source, int tag, struct needs *needs)
{
    char labels[3][NEEDS_LABEL_SIZE];
    needs_add(needs, key_of_rank(comm, source), "a message from %s with %s on %s",
              needs_rank_label(comm, source, labels[0]), tag_label(tag, labels[1]),
              needs_comm_label(comm, labels[2]));
    note_if_exact(comm, source, needs);
    if (!*needs->near_miss && needs->count <= MOST_SOUGHT)
        find_near_miss(comm, source, tag, needs);
}

static void describe_send(const struct request *request, int64_t size, struct needs *needs)
{
    const struct comm *comm = request->comm;
    char labels[2][NEEDS_LABEL_SIZE];
    needs_add(needs, key_of_rank(comm, request->rank),
              "%s to receive %" PRId64 " bytes with tag %d on %s%s",
              needs_rank_label(comm, request->rank, labels[0]), size, request->tag,
              needs_comm_label(comm, labels[1]),
              request->status.refused ? ", which that rank has freed or finalized" : "");
    note_if_exact(comm, request->rank, needs);
}

static void describe(struct pending pending, struct needs *needs)
{
    const struct request *request = pending.request;
    const struct comm *comm = request->comm;
    char label[NEEDS_LABEL_SIZE];
    if (request->channel == CHANNEL_COLLECTIVE)
        collective_describers.part(request, needs);
    else if (request->channel != CHANNEL_USER)
        needs_add(needs, key_of_rank(comm, request->rank), "%s",
                  needs_rank_label(comm, request->rank, label));
    else if (pending.send_size < 0)
        pending_describe_message(comm, request->rank, request->tag, needs);
    else
        describe_send(request, pending.send_size, needs);
}

static void consider(struct pending pending, void *context)
{
    struct search *search = context;
    const struct request *request = pending.request;
    if (search->request ? request != search->request
                        : request->channel != (int)search->channel ||
                              (search->comm && search->comm != &request->comm->object))
        return;
    search->found = true;
    describe(pending, search->needs);
}

static bool describe_all(struct search search)
{
    pending_for_each(consider, &search);
    return search.found;
}

/* For an operation that is made of others: those that are likeliest to be its parts. */
static void describe_parts(const struct object *comm, struct needs *needs)
{
    static const enum channel channels[] = {CHANNEL_COLLECTIVE, CHANNEL_PARTITIONED, CHANNEL_USER};
    int known = needs->count;
    needs->guessed = true;
    if (comm && collective_describers.without_messages)
        collective_describers.without_messages((const struct comm *)comm, needs);
    for (size_t i = 0; i < COUNT_OF(channels) && needs->count == known; i++)
        if (describe_all((struct search){.channel = channels[i], .comm = comm, .needs = needs}))
            break;
}

void pending_describe_any(struct needs *needs)
{
    describe_parts(NULL, needs);
}

void pending_describe_requests(struct request *const *requests, int count, struct needs *needs)
{
    for (int i = 0, sought = 0; i < count; i++) {
        const struct request *request = requests[i];
        if (!request || request->complete || request->inactive)
            continue;
        if (!request->owner) {
            needs->generalized = true;
            needs_add(needs, 0, "a generalized request");
        } else if (sought++ >= MOST_SOUGHT) {
            needs->unnamed++;
            needs->guessed = true;
        } else if (!describe_all((struct search){.request = request, .needs = needs})) {
            describe_parts(request->owner_kind == OBJECT_COMM ? request->owner : NULL, needs);
        }
    }
}

static void describe_request(void *request, struct needs *needs)
{
    if (!describe_all((struct search){.request = request, .needs = needs}))
        pending_describe_any(needs);
}

DESCRIBE_WAIT(request_is_complete, describe_request)
