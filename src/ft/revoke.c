/* MPIX_Comm_revoke. If any survivor knows of a revocation, all learn of it.
 *
 * A member that learns of it notifies the members 1, 2, 4, ... places further round the ring. In
 * place of one that has gone or does not have the communicator, now or later, it notifies the next.
 * A member that frees the communicator can no longer do that, and so first notifies all, unless an
 * agreement has shown that they know. */
#include "ft/active_message.h"
#include "ft/calls.h"
#include "ft/comm_state.h"
#include "ft/ft.h"
#include "p2p/comm_failure.h"

#include <stdlib.h>

uint8_t revocation_kind;

enum { REVOKED, ABSENT };                        /* message types */
enum { NOT_NOTIFIED, NOTIFIED, CANNOT_FORWARD }; /* a member's entry in `notified` */

static void notify(struct ft_comm_state *state, int member)
{
    int process = ft_member_process(state->comm, member);
    if (process_is_gone(process) || (state->notified && state->notified[member] != NOT_NOTIFIED))
        return;
    if (state->notified)
        state->notified[member] = NOTIFIED;
    struct ft_header header = ft_header_for(state->comm, member, REVOKED);
    ft_send(peer_get_or_abort(process), revocation_kind, &header, NULL);
}

static void notify_all(struct ft_comm_state *state)
{
    for (int member = 0; member < ft_member_count(state->comm); member++)
        if (member != ft_own_member(state->comm))
            notify(state, member);
    state->known_to_all = true;
}

static void notify_successors(struct ft_comm_state *state)
{
    const struct comm *comm = state->comm;
    int64_t size = ft_member_count(comm);
    for (int64_t distance = 1; distance < size;) {
        int member = (int)((ft_own_member(comm) + distance) % size);
        bool forwards = state->notified[member] != CANNOT_FORWARD &&
                        !process_is_gone(ft_member_process(comm, member));
        notify(state, member);
        distance = forwards ? 2 * distance : distance + 1;
    }
}

void revocation_progress(struct ft_comm_state *state)
{
    struct comm *comm = state->comm;
    if (!state->revoked || !comm)
        return;
    if (error_class(comm->closed_error) != WEFT_ERR_REVOKED)
        comm_close(comm, ALL_CHANNELS,
                   fail(WEFT_ERR_REVOKED, "the communicator has been revoked; make a new one with "
                                          "MPIX_Comm_shrink"));
    if (state->known_to_all)
        return;
    if (!state->notified)
        state->notified = calloc(ft_member_count(comm), sizeof *state->notified);
    if (state->notified)
        notify_successors(state);
    else
        notify_all(state);
}

void revocation_flush(struct ft_comm_state *state)
{
    if (state->revoked && !state->known_to_all)
        notify_all(state);
}

static int handle_revocation(struct weft_peer *peer, const void *bytes, const void *data,
                             size_t size)
{
    (void)data, (void)size;
    const struct ft_header *header = bytes;
    struct ft_comm_state *state;
    TRY(ft_state_find(header->to, &state));
    const struct comm *comm = state ? state->comm : NULL;
    if (header->type > ABSENT || (comm && !ft_sender_is_valid(comm, header, peer)))
        return am_malformed(peer, "a revocation that makes no sense");
    if (!comm && header->type == REVOKED) {
        struct ft_header answer = ft_header_reply(header, ABSENT);
        ft_send(peer, revocation_kind, &answer, NULL);
    }
    if (!state)
        return 0;
    if (header->type == ABSENT && state->notified)
        state->notified[header->sender] = CANNOT_FORWARD;
    state->revoked = true;
    revocation_progress(state);
    return 0;
}

void revocation_init(void)
{
    revocation_kind = am_register((struct am_handler){.header_size = sizeof(struct ft_header),
                                                      .ordered = true,
                                                      .may_be_lost = true,
                                                      .handle = handle_revocation});
}

int weft_comm_revoke(struct comm *comm)
{
    struct ft_comm_state *state;
    TRY(ft_state_get(comm, &state));
    state->revoked = true;
    revocation_progress(state);
    return 0;
}

static bool is_revoked(void *comm)
{
    return error_class(((struct comm *)comm)->closed_error) == WEFT_ERR_REVOKED;
}

/* Polls, as programs wait for a revocation by calling this in a loop. */
int weft_comm_is_revoked(struct comm *comm, bool *flag)
{
    *flag = is_revoked(comm) || progress_test(is_revoked, NULL, comm);
    return 0;
}

void ft_abandon(struct comm *comm, int error)
{
    if (!is_ft_error(error) || !comm_is_ready(comm))
        return;
    comm_close(comm, ALL_CHANNELS, error);
    /* Every survivor hears of a death by itself. */
    if (error_class(error) == WEFT_ERR_REVOKED && weft_comm_revoke(comm) != 0)
        notify_all(&(struct ft_comm_state){.comm = comm});
}
