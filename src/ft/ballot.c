#include "ft/ballot.h"

#include "p2p/comm_failure.h"

size_t verdict_size(int members, bool with_seats)
{
    return round_up(sizeof(struct verdict) + members, _Alignof(struct seat)) +
           (with_seats ? members * sizeof(struct seat) : 0);
}

struct seat *verdict_seats(const struct verdict *verdict, int members)
{
    return (struct seat *)((const char *)verdict + verdict_size(members, false));
}

static size_t vote_size(int failed_count)
{
    return sizeof(struct vote) + failed_count * sizeof(int32_t);
}

struct letter *vote_create(const struct comm *comm)
{
    struct letter *letter = letter_create(vote_size(processes.failures));
    if (!letter)
        return NULL;
    struct vote *vote = vote_in(letter);
    vote->knows_revoked = error_class(comm->refusal) == WEFT_ERR_REVOKED;
    for (const struct weft_peer *peer = processes.first_failed; peer; peer = peer->next_failed) {
        int member = roster_find(comm, peer->process);
        if (member != WEFT_UNDEFINED)
            vote->failed[vote->failed_count++] = member;
        if (peer == comm->acknowledged)
            vote->acknowledged_count = vote->failed_count;
    }
    letter->header.size = (uint32_t)vote_size(vote->failed_count);
    return letter;
}

bool vote_is_sound(const struct letter *letter, int members)
{
    const struct vote *vote = vote_in(letter);
    if (letter->header.size < sizeof *vote || vote->failed_count < 0 ||
        letter->header.size != vote_size(vote->failed_count) ||
        vote->acknowledged_count > vote->failed_count)
        return false;
    for (int i = 0; i < vote->failed_count; i++)
        if (vote->failed[i] < 0 || vote->failed[i] >= members)
            return false;
    return true;
}

bool verdict_is_sound(const struct letter *letter, int members)
{
    const struct verdict *verdict = verdict_in(letter);
    return letter->header.size >= sizeof *verdict && verdict->unacknowledged < members &&
           letter->header.size == verdict_size(members, verdict->all_shrink);
}

static void leave_out_failed(struct verdict *verdict, struct letter *const *votes, int members)
{
    for (int member = 0; member < members; member++) {
        const struct vote *vote = votes[member] ? vote_in(votes[member]) : NULL;
        verdict->left_out[member] |= !vote;
        for (int i = 0; vote && i < vote->failed_count; i++)
            verdict->left_out[vote->failed[i]] = true;
    }
}

void verdict_reach(const struct comm *comm, struct letter *const *votes, int *tally,
                   struct letter *letter)
{
    int members = roster_size(comm), voters = 0;
    int second_start = comm->inter ? roster_local_start(comm) + roster_remote_start(comm) : members;
    struct verdict *verdict = verdict_in(letter);
    verdict->flags[0] = verdict->flags[1] = ~0;
    verdict->all_shrink = vote_in(votes[roster_self(comm)])->shrinks;
    verdict->all_know_revoked = true;
    leave_out_failed(verdict, votes, members);
    for (int member = 0; member < members; member++) {
        if (verdict->left_out[member])
            continue;
        const struct vote *vote = vote_in(votes[member]);
        voters++;
        verdict->flags[member >= second_start] &= vote->flags;
        verdict->all_shrink &= vote->shrinks != 0;
        verdict->some_shrink |= vote->shrinks != 0;
        verdict->all_know_revoked &= vote->knows_revoked != 0;
        if (verdict->all_shrink)
            verdict_seats(verdict, members)[member] = vote->seat;
        for (int i = 0; i < vote->acknowledged_count; i++)
            tally[vote->failed[i]]++;
    }
    verdict->unacknowledged = -1;
    for (int member = members; member-- > 0;)
        if (verdict->left_out[member] && tally[member] < voters)
            verdict->unacknowledged = member;
    letter->header.size = (uint32_t)verdict_size(members, verdict->all_shrink);
}
