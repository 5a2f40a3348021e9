#include "comm/context_vote.h"

#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "coll/mismatch/digest.h"
#include "op/op.h"
#include "p2p/matching/context.h"

enum { VOTE_WORDS = sizeof(struct context_vote) / sizeof(uint32_t) };

/* The range of the random skip doubles in each round after the first few. */
enum { ROUNDS_WITHOUT_SKIP = 2, MOST_SKIP_BITS = 16 };

struct context_vote context_vote_for(struct context_id id)
{
    return (struct context_vote){id.slot, ~id.slot, id.generation, ~id.generation, 0};
}

void context_vote_combine(struct context_vote *combined, const struct context_vote *vote)
{
    combined->slot = MAX(combined->slot, vote->slot);
    combined->slot_complement = MAX(combined->slot_complement, vote->slot_complement);
    combined->generation = MAX(combined->generation, vote->generation);
    combined->generation_complement =
        MAX(combined->generation_complement, vote->generation_complement);
    combined->random = MAX(combined->random, vote->random);
}

static struct context_vote own_vote(const struct comm *comm)
{
    static uint32_t votes;
    if (!comm)
        return (struct context_vote){0};
    struct context_vote vote = context_vote_for(comm->context->id);
    vote.random = (uint32_t)digest_mix((uint64_t)this_job.rank << 32 | ++votes);
    return vote;
}

struct context_ballot context_ballot_for(struct comm *comm)
{
    return (struct context_ballot){.comm = comm, .own = own_vote(comm)};
}

static uint32_t next_slot(const struct context_ballot *ballot)
{
    const struct context_vote *all = &ballot->combined;
    int bits = MIN(ballot->rounds - ROUNDS_WITHOUT_SKIP, MOST_SKIP_BITS);
    if (bits <= 0 || all->slot == ~all->slot_complement)
        return all->slot;
    return all->slot + (uint32_t)(digest_mix(all->random) % (1u << bits));
}

/* Nobody has sent to the context yet. A generation may be skipped, but never used again. */
static int move_context(struct comm *comm, uint32_t slot, uint32_t generation)
{
    struct context *old = comm->context;
    if (old->id.slot != slot) {
        TRY(context_open_from(slot, &comm->context));
        comm->context->comm = old->comm;
        old->comm = NULL;
        context_close(old);
    }
    comm->context->id.generation = MAX(comm->context->id.generation, generation);
    return 0;
}

int context_ballot_count(struct context_ballot *ballot)
{
    assert(!ballot->decided);
    const struct context_vote *all = &ballot->combined;
    ballot->rounds++;
    /* The highest is below the lowest if nobody has voted. */
    ballot->decided =
        all->slot <= ~all->slot_complement && all->generation <= ~all->generation_complement;
    if (ballot->decided || !ballot->comm)
        return 0;
    TRY(move_context(ballot->comm, next_slot(ballot), all->generation));
    ballot->own = own_vote(ballot->comm);
    return 0;
}

int context_ballot_run(struct context_ballot *ballot, struct comm *parent)
{
    while (!ballot->decided) {
        TRY(weft_allreduce(&ballot->own, &ballot->combined, VOTE_WORDS,
                           datatype_predefined(WEFT_UINT32_T), op_predefined(WEFT_MAX), parent));
        TRY(context_ballot_count(ballot));
    }
    return 0;
}

int context_ballot_init_request(struct context_ballot *ballot, struct comm *parent,
                                struct request **request)
{
    return weft_allreduce_init(&ballot->own, &ballot->combined, VOTE_WORDS,
                               datatype_predefined(WEFT_UINT32_T), op_predefined(WEFT_MAX), parent,
                               request);
}
