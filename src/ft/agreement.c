#include "ft/agreement.h"

#include "base/log.h"
#include "ft/consensus.h"
#include "p2p/comm_failure.h"
#include "p2p/peer_failure.h"

#include <stdlib.h>

uint8_t agreement_kind;

/* All that it may need as the leader is there from the start, since by then it cannot back out. */
struct agreement {
    struct consensus consensus;
    struct list link;
    struct comm *comm;
    uint32_t number;
    bool begun;
    struct motion motion;
    struct request *request;
    struct letter *verdict;
    int *tally;
    struct letter *votes[]; /* by member; then the tally, then what the consensus has heard */
};

static struct agreement *agreement_of(struct consensus *consensus)
{
    return CONTAINER_OF(consensus, struct agreement, consensus);
}

static struct letter *own_vote(const struct agreement *agreement)
{
    return agreement->votes[agreement->consensus.self];
}

static bool is_gone(struct consensus *consensus, int member)
{
    return process_is_gone(roster_process(agreement_of(consensus)->comm, member));
}

static void send_word(struct consensus *consensus, int member, enum word word)
{
    const struct agreement *agreement = agreement_of(consensus);
    const struct letter *contents[WORDS] = {
        [WORD_VOTE] = own_vote(agreement), [WORD_PROPOSAL] = agreement->verdict};
    letter_send(peer_get_or_abort(roster_process(agreement->comm, member)),
                roster_header_for(agreement->comm, member, word), agreement->number,
                contents[word]);
}

static void count_votes(struct consensus *consensus)
{
    struct agreement *agreement = agreement_of(consensus);
    verdict_reach(agreement->comm, agreement->votes, agreement->tally, agreement->verdict);
}

/* Without a launcher that settles who is dead, the members may not have agreed. */
static int mourn_the_left_out(const struct comm *comm, const struct verdict *verdict)
{
    int error = 0;
    for (int member = 0; member < roster_size(comm); member++) {
        if (!verdict->left_out[member])
            continue;
        if (member == roster_self(comm)) {
            log_line("another process has lost contact with this one, and the others go on "
                     "without it, so its job ends; check the network");
            bootstrap_abort(1);
        }
        process_mark_dead(roster_process(comm, member));
        error = process_error(roster_process(comm, member));
    }
    return this_job.fault_tolerant ? 0 : error;
}

static int apply_verdict(const struct agreement *agreement)
{
    const struct verdict *verdict = verdict_in(agreement->verdict);
    struct comm *comm = agreement->comm;
    recovery_of(comm)->known_to_all |= verdict->all_know_revoked;
    TRY(mourn_the_left_out(comm, verdict));
    if (verdict->all_shrink != verdict->some_shrink ||
        verdict->all_shrink != (agreement->motion.shrunken != NULL))
        return fail(WEFT_ERR_NOT_SAME,
                    "some ranks are in MPIX_Comm_agree and others in MPIX_Comm_shrink; all must "
                    "call these in the same order");
    return agreement->motion.carry_out(&agreement->motion, comm, verdict);
}

/* A transport may give a peer up before the launcher does, or instead. A vote names as failed only
 * those who certainly are, so it waits for the launcher to remove either them or this process. */
static bool may_begin(struct agreement *agreement)
{
    const struct vote *vote = vote_in(own_vote(agreement));
    for (int i = 0; i < vote->failed_count; i++)
        if (!is_gone(&agreement->consensus, vote->failed[i]))
            return false;
    return true;
}

static void advance(struct agreement *agreement)
{
    agreement->begun = agreement->begun || may_begin(agreement);
    if (agreement->begun && consensus_advance(&agreement->consensus)) {
        list_remove(&agreement->link);
        request_complete(agreement->request, apply_verdict(agreement));
    }
}

static bool is_sound(const struct comm *comm, const struct letter *letter)
{
    uint32_t word = letter->header.roster.word;
    return roster_is_sender(comm, &letter->header.roster, letter->peer) && word < WORDS &&
           (word != WORD_VOTE || vote_is_sound(letter, roster_size(comm))) &&
           (word != WORD_PROPOSAL || verdict_is_sound(letter, roster_size(comm)));
}

/* Gives the letter that is no longer needed, if any. */
static struct letter *take_letter(struct agreement *agreement, struct letter *letter)
{
    const struct roster_header *header = &letter->header.roster;
    if (!is_sound(agreement->comm, letter)) {
        peer_fail(letter->peer, am_malformed(letter->peer, "a vote that makes no sense"));
        return letter;
    }
    struct letter **place = header->word == WORD_VOTE ? &agreement->votes[header->sender] : NULL;
    if (consensus_hear(&agreement->consensus, header->sender, header->word))
        place = &agreement->verdict;
    if (!place)
        return letter;
    struct letter *displaced = *place;
    *place = letter;
    return displaced;
}

static void answer_as_finished(struct weft_peer *peer, const struct letter_header *header)
{
    if (word_needs_answer(header->roster.word))
        letter_send(peer, roster_answer(&header->roster, WORD_DECIDED), header->number, NULL);
}

static struct agreement *find(const struct recovery *recovery, uint32_t number)
{
    LIST_FOR_EACH (link, &recovery->agreements)
        if (CONTAINER_OF(link, struct agreement, link)->number == number)
            return CONTAINER_OF(link, struct agreement, link);
    return NULL;
}

/* Leaves the letter in its list unless it is whole, and this process has come to its agreement. */
static void read_letter(struct recovery *recovery, struct letter *letter)
{
    if (!letter_is_whole(letter) ||
        (int32_t)(letter->header.number - recovery->agreement_count) >= 0)
        return;
    list_remove(&letter->link);
    struct agreement *agreement = find(recovery, letter->header.number);
    if (!agreement) {
        answer_as_finished(letter->peer, &letter->header);
        free(letter);
        return;
    }
    free(take_letter(agreement, letter));
    advance(agreement);
}

static int handle_agreement(struct weft_peer *peer, const void *bytes, const void *data,
                            size_t size)
{
    const struct letter_header *header = bytes;
    struct recovery *recovery;
    struct letter *letter;
    TRY(recovery_find(header->roster.to, &recovery));
    if (!recovery) {
        answer_as_finished(peer, header);
        return 0;
    }
    TRY(letter_collect(&recovery->letters, peer, header, data, size, &letter));
    read_letter(recovery, letter);
    return 0;
}

void agreements_start(void)
{
    agreement_kind = am_register((struct am_handler){
        .header_size = sizeof(struct letter_header), .ordered = true, .handle = handle_agreement});
}

void agreements_review(struct recovery *recovery)
{
    LIST_FOR_EACH_SAFE (link, &recovery->agreements)
        advance(CONTAINER_OF(link, struct agreement, link));
}

static void destroy(struct agreement *agreement)
{
    for (int member = 0; member < agreement->consensus.count; member++)
        free(agreement->votes[member]);
    free(agreement->verdict);
    if (agreement->motion.shrunken)
        comm_release(agreement->motion.shrunken);
    comm_release(agreement->comm);
    free(agreement);
}

static void release(struct request *request)
{
    destroy(request->state);
}

static struct letter *vote_on(const struct comm *comm, struct motion motion)
{
    struct letter *letter = vote_create(comm);
    if (!letter)
        return NULL;
    struct vote *vote = vote_in(letter);
    const struct comm *shrunken = motion.shrunken;
    vote->flags = motion.flags ? *motion.flags : 0;
    vote->shrinks = shrunken != NULL;
    if (shrunken)
        vote->seat = (struct seat){shrunken->context->id,
                                   (shrunken->inter ? shrunken->local : shrunken)->context->id};
    return letter;
}

/* NULL when memory has run out. */
static struct agreement *create(struct comm *comm, struct motion motion)
{
    static const struct consensus_calls calls = {is_gone, send_word, count_votes};
    static const struct request_class class = {.release = release};
    int members = roster_size(comm), self = roster_self(comm);
    struct agreement *agreement =
        calloc(1, sizeof *agreement + members * (sizeof(struct letter *) + sizeof(int) + 1));
    if (!agreement)
        return NULL;
    agreement->tally = (int *)(agreement->votes + members);
    consensus_init(&agreement->consensus, &calls, members, self,
                   (uint8_t *)(agreement->tally + members));
    agreement->comm = comm;
    agreement->motion = motion;
    comm_retain(comm);
    if (motion.shrunken)
        comm_retain(motion.shrunken);
    agreement->votes[self] = vote_on(comm, motion);
    agreement->verdict = letter_create(verdict_size(members, motion.shrunken));
    if (agreement->votes[self] && agreement->verdict)
        agreement->request = request_create(&class, OBJECT_COMM, &comm->object);
    if (!agreement->request) {
        destroy(agreement);
        return NULL;
    }
    agreement->request->state = agreement;
    return agreement;
}

int agreement_start(struct comm *comm, struct motion motion, struct request **request)
{
    struct recovery *recovery;
    if (!comm_is_ready(comm))
        return fail(WEFT_ERR_COMM, "the making of this communicator has not succeeded; wait for "
                                   "its request, and if that fails, only free it");
    TRY(recovery_get(comm, &recovery));
    struct agreement *agreement = create(comm, motion);
    if (!agreement)
        return fail_no_memory("an agreement");
    *request = agreement->request;
    agreement->number = recovery->agreement_count++;
    list_append(&recovery->agreements, &agreement->link);
    advance(agreement);
    LIST_FOR_EACH_SAFE (link, &recovery->letters)
        read_letter(recovery, CONTAINER_OF(link, struct letter, link));
    request_detach(*request);
    return 0;
}
