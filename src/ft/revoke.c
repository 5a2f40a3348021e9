/* Revoking a communicator. If any survivor knows of a revocation, all come to.
 *
 * Who learns of it tells the members 1, 2, 4, ... places further round the ring. In place of one
 * that has gone or does not have the communicator, now or later, it tells the next. Who frees the
 * communicator can no longer do that, and so first tells everybody, unless an agreement has shown
 * that they know. */
#include "ft/calls.h"
#include "ft/ft.h"
#include "ft/roster.h"
#include "p2p/comm_failure.h"

#include <stdlib.h>

uint8_t revocation_kind;

enum { REVOKED, ABSENT };              /* the words */
enum { UNTOLD, TOLD, CANNOT_PASS_ON }; /* a member's entry in `informed` */

static void tell(struct recovery *recovery, int member)
{
    int process = roster_process(recovery->comm, member);
    if (process_is_gone(process) || (recovery->informed && recovery->informed[member] != UNTOLD))
        return;
    if (recovery->informed)
        recovery->informed[member] = TOLD;
    struct roster_header header = roster_header_for(recovery->comm, member, REVOKED);
    roster_send(peer_get_or_abort(process), revocation_kind, &header, NULL);
}

static void tell_everybody(struct recovery *recovery)
{
    for (int member = 0; member < roster_size(recovery->comm); member++)
        if (member != roster_self(recovery->comm))
            tell(recovery, member);
    recovery->known_to_all = true;
}

static void tell_successors(struct recovery *recovery)
{
    const struct comm *comm = recovery->comm;
    int64_t size = roster_size(comm);
    for (int64_t distance = 1; distance < size;) {
        int member = (int)((roster_self(comm) + distance) % size);
        bool passes_on = recovery->informed[member] != CANNOT_PASS_ON &&
                         !process_is_gone(roster_process(comm, member));
        tell(recovery, member);
        distance = passes_on ? 2 * distance : distance + 1;
    }
}

void revocation_review(struct recovery *recovery)
{
    struct comm *comm = recovery->comm;
    if (!recovery->revoked || !comm)
        return;
    if (error_class(comm->refusal) != WEFT_ERR_REVOKED)
        comm_close(comm, ALL_CHANNELS,
                   fail(WEFT_ERR_REVOKED, "the communicator has been revoked; make a new one with "
                                          "MPIX_Comm_shrink"));
    if (recovery->known_to_all)
        return;
    if (!recovery->informed)
        recovery->informed = calloc(roster_size(comm), sizeof *recovery->informed);
    if (recovery->informed)
        tell_successors(recovery);
    else
        tell_everybody(recovery);
}

void revocation_hand_over(struct recovery *recovery)
{
    if (recovery->revoked && !recovery->known_to_all)
        tell_everybody(recovery);
}

static int handle_revocation(struct weft_peer *peer, const void *bytes, const void *data,
                             size_t size)
{
    (void)data, (void)size;
    const struct roster_header *header = bytes;
    struct recovery *recovery;
    TRY(recovery_find(header->to, &recovery));
    const struct comm *comm = recovery ? recovery->comm : NULL;
    if (header->word > ABSENT || (comm && !roster_is_sender(comm, header, peer)))
        return am_malformed(peer, "a revocation that makes no sense");
    if (!comm && header->word == REVOKED) {
        struct roster_header answer = roster_answer(header, ABSENT);
        roster_send(peer, revocation_kind, &answer, NULL);
    }
    if (!recovery)
        return 0;
    if (header->word == ABSENT && recovery->informed)
        recovery->informed[header->sender] = CANNOT_PASS_ON;
    recovery->revoked = true;
    revocation_review(recovery);
    return 0;
}

void revocation_start(void)
{
    revocation_kind = am_register((struct am_handler){.header_size = sizeof(struct roster_header),
                                                      .ordered = true,
                                                      .may_be_lost = true,
                                                      .handle = handle_revocation});
}

int weft_comm_revoke(struct comm *comm)
{
    struct recovery *recovery;
    TRY(recovery_get(comm, &recovery));
    recovery->revoked = true;
    revocation_review(recovery);
    return 0;
}

static bool is_revoked(void *comm)
{
    return error_class(((struct comm *)comm)->refusal) == WEFT_ERR_REVOKED;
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
        tell_everybody(&(struct recovery){.comm = comm});
}
