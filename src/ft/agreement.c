#include "ft/agreement.h"

#include "base/log.h"
#include "ft/comm_state.h"
#include "ft/consensus.h"
#include "p2p/comm_failure.h"
#include "p2p/peer/peer_failure.h"

#include <assert.h>
#include <stdlib.h>

uint8_t agreement_kind;

/* Everything that a leader needs is allocated at the start, since a member that becomes the leader
 * cannot back out. */
struct agreement {
    struct consensus consensus;
    struct list link;
    struct comm *comm;
    uint32_t number;
    bool begun;
    struct agreement_task task;
    struct request *request;
    struct agreement_message *decision;
    int *ack_counts;
    struct agreement_message
        *contributions[]; /* by member; followed by ack_counts and consensus.received */
};

static struct agreement *agreement_of(struct consensus *consensus)
{
    return CONTAINER_OF(consensus, struct agreement, consensus);
}

static struct agreement_message *own_contribution(const struct agreement *agreement)
{
    return agreement->contributions[agreement->consensus.self];
}

static bool is_gone(struct consensus *consensus, int member)
{
    return process_is_gone(ft_member_process(agreement_of(consensus)->comm, member));
}

static void send_message(struct consensus *consensus, int member, enum consensus_message type)
{
    const struct agreement *agreement = agreement_of(consensus);
    const struct agreement_message *contents[CONSENSUS_MESSAGES] = {
        [CONSENSUS_CONTRIBUTION] = own_contribution(agreement),
        [CONSENSUS_PROPOSAL] = agreement->decision};
    agreement_message_send(peer_get_or_abort(ft_member_process(agreement->comm, member)),
                           ft_header_for(agreement->comm, member, type), agreement->number,
                           contents[type]);
}

static void combine(struct consensus *consensus)
{
    struct agreement *agreement = agreement_of(consensus);
    decision_compute(agreement->comm, agreement->contributions, agreement->ack_counts,
                     agreement->decision);
}

/* Without a launcher that settles who is dead, the members may not have agreed. */
static int mark_excluded_dead(const struct comm *comm, const struct agreement_decision *decision)
{
    int error = 0;
    for (int member = 0; member < ft_member_count(comm); member++) {
        if (!decision->excluded[member])
            continue;
        if (member == ft_own_member(comm)) {
            log_line("another process has lost contact with this one, and the others go on "
                     "without it, so its job ends; check the network");
            bootstrap_abort(1);
        }
        process_mark_dead(ft_member_process(comm, member));
        error = process_error(ft_member_process(comm, member));
    }
    return this_job.fault_tolerant ? 0 : error;
}

static int apply_decision(const struct agreement *agreement)
{
    const struct agreement_decision *decision = decision_in(agreement->decision);
    struct comm *comm = agreement->comm;
    ft_state_of(comm)->known_to_all |= decision->all_know_revoked;
    TRY(mark_excluded_dead(comm, decision));
    if (decision->all_shrink != decision->some_shrink ||
        decision->all_shrink != (agreement->task.shrunken != NULL))
        return fail(WEFT_ERR_NOT_SAME,
                    "some ranks are in MPIX_Comm_agree and others in MPIX_Comm_shrink; all must "
                    "call these in the same order");
    return agreement->task.apply(&agreement->task, comm, decision);
}

/* A transport may give a peer up before the launcher does, or instead. A contribution names as
 * failed only those who certainly are, so it waits for the launcher to remove either them or this
 * process. */
static bool may_begin(struct agreement *agreement)
{
    const struct agreement_contribution *contribution =
        contribution_in(own_contribution(agreement));
    for (int i = 0; i < contribution->failed_count; i++)
        if (!is_gone(&agreement->consensus, contribution->failed[i]))
            return false;
    return true;
}

static void advance(struct agreement *agreement)
{
    agreement->begun = agreement->begun || may_begin(agreement);
    if (agreement->begun && consensus_advance(&agreement->consensus)) {
        list_remove(&agreement->link);
        request_complete(agreement->request, apply_decision(agreement));
    }
}

static bool is_valid(const struct comm *comm, const struct agreement_message *message)
{
    uint32_t type = message->header.common.type;
    return ft_sender_is_valid(comm, &message->header.common, message->peer) &&
           type < CONSENSUS_MESSAGES &&
           (type != CONSENSUS_CONTRIBUTION ||
            contribution_is_valid(message, ft_member_count(comm))) &&
           (type != CONSENSUS_PROPOSAL || decision_is_valid(message, ft_member_count(comm)));
}

/* Gives the message that is no longer needed, if any. */
static struct agreement_message *store_message(struct agreement *agreement,
                                               struct agreement_message *message)
{
    const struct ft_header *header = &message->header.common;
    if (!is_valid(agreement->comm, message)) {
        peer_fail(message->peer,
                  am_malformed(message->peer, "an agreement message that makes no sense"));
        return message;
    }
    struct agreement_message **place =
        header->type == CONSENSUS_CONTRIBUTION ? &agreement->contributions[header->sender] : NULL;
    if (consensus_receive(&agreement->consensus, header->sender, header->type))
        place = &agreement->decision;
    if (!place)
        return message;
    struct agreement_message *displaced = *place;
    *place = message;
    return displaced;
}

static void reply_decided(struct weft_peer *peer, const struct agreement_header *header)
{
    if (consensus_needs_reply(header->common.type))
        agreement_message_send(peer, ft_header_reply(&header->common, CONSENSUS_DECIDED),
                               header->number, NULL);
}

static struct agreement *find(const struct ft_comm_state *state, uint32_t number)
{
    LIST_FOR_EACH (link, &state->agreements)
        if (CONTAINER_OF(link, struct agreement, link)->number == number)
            return CONTAINER_OF(link, struct agreement, link);
    return NULL;
}

/* Leaves the message in its list unless it is complete and this process has started its
 * agreement. */
static void process_message(struct ft_comm_state *state, struct agreement_message *message)
{
    if (!agreement_message_is_complete(message) ||
        (int32_t)(message->header.number - state->agreement_count) >= 0)
        return;
    list_remove(&message->link);
    struct agreement *agreement = find(state, message->header.number);
    if (!agreement) {
        reply_decided(message->peer, &message->header);
        free(message);
        return;
    }
    free(store_message(agreement, message));
    advance(agreement);
}

static int handle_agreement(struct weft_peer *peer, const void *bytes, const void *data,
                            size_t size)
{
    const struct agreement_header *header = bytes;
    struct ft_comm_state *state;
    struct agreement_message *message;
    TRY(ft_state_find(header->common.to, &state));
    if (!state) {
        reply_decided(peer, header);
        return 0;
    }
    TRY(agreement_message_reassemble(&state->messages, peer, header, data, size, &message));
    process_message(state, message);
    return 0;
}

void agreements_init(void)
{
    agreement_kind = am_register((struct am_handler){.header_size = sizeof(struct agreement_header),
                                                     .ordered = true,
                                                     .handle = handle_agreement});
}

void agreements_progress(struct ft_comm_state *state)
{
    LIST_FOR_EACH_SAFE (link, &state->agreements)
        advance(CONTAINER_OF(link, struct agreement, link));
}

static void destroy(struct agreement *agreement)
{
    for (int member = 0; member < agreement->consensus.count; member++)
        free(agreement->contributions[member]);
    free(agreement->decision);
    if (agreement->task.shrunken)
        comm_release(agreement->task.shrunken);
    comm_release(agreement->comm);
    free(agreement);
}

static void release(struct request *request)
{
    destroy(request->state);
}

static struct agreement_message *make_contribution(const struct comm *comm,
                                                   struct agreement_task task)
{
    struct agreement_message *message = contribution_create(comm);
    if (!message)
        return NULL;
    struct agreement_contribution *contribution = contribution_in(message);
    const struct comm *shrunken = task.shrunken;
    contribution->flags = task.flags ? *task.flags : 0;
    contribution->shrinks = shrunken != NULL;
    if (shrunken)
        contribution->contexts = (struct shrink_contexts){
            shrunken->context->id, (shrunken->inter ? shrunken->local : shrunken)->context->id};
    return message;
}

/* NULL when memory has run out. */
static struct agreement *create(struct comm *comm, struct agreement_task task)
{
    static const struct consensus_calls calls = {is_gone, send_message, combine};
    static const struct request_class class = {.release = release};
    int members = ft_member_count(comm), self = ft_own_member(comm);
    struct agreement *agreement = calloc(
        1, sizeof *agreement + members * (sizeof(struct agreement_message *) + sizeof(int) + 1));
    if (!agreement)
        return NULL;
    agreement->ack_counts = (int *)(agreement->contributions + members);
    consensus_init(&agreement->consensus, &calls, members, self,
                   (uint8_t *)(agreement->ack_counts + members));
    agreement->comm = comm;
    agreement->task = task;
    comm_retain(comm);
    if (task.shrunken)
        comm_retain(task.shrunken);
    agreement->contributions[self] = make_contribution(comm, task);
    agreement->decision = agreement_message_create(decision_size(members, task.shrunken));
    if (agreement->contributions[self] && agreement->decision)
        agreement->request = request_create(&class, OBJECT_COMM, &comm->object);
    if (!agreement->request) {
        destroy(agreement);
        return NULL;
    }
    agreement->request->state = agreement;
    return agreement;
}

int agreement_start(struct comm *comm, struct agreement_task task, struct request **request)
{
    struct ft_comm_state *state;
    assert(task.apply && !task.flags != !task.shrunken);
    if (!comm_is_ready(comm))
        return fail(WEFT_ERR_COMM, "the making of this communicator has not succeeded; wait for "
                                   "its request, and if that fails, only free it");
    TRY(ft_state_get(comm, &state));
    struct agreement *agreement = create(comm, task);
    if (!agreement)
        return fail_no_memory("an agreement");
    *request = agreement->request;
    agreement->number = state->agreement_count++;
    list_append(&state->agreements, &agreement->link);
    advance(agreement);
    LIST_FOR_EACH_SAFE (link, &state->messages)
        process_message(state, CONTAINER_OF(link, struct agreement_message, link));
    request_detach(*request);
    return 0;
}

int agreement_wait(struct request *request)
{
    int error = request_wait(request);
    request_destroy(request);
    return error;
}
