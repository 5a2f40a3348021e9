#include "coll/shm/segment.h"

#include "bootstrap/bootstrap.h"
#include "coll/collective.h"
#include "coll/mismatch/digest.h"
#include "coll/mismatch/report.h"
#include "coll/shm/oversubscribed.h"
#include "diagnostics/current_call.h"

_Static_assert(COLL_KINDS <= 1 << 4 && WEFT_PREDEFINED_OP_COUNT <= 1 << 5 &&
                   SEGMENT_RANK_LIMIT <= 1 << 7,
               "a call signature has too few bits");

bool coll_segment_is_drained(void *segment)
{
    return list_is_empty(&((struct coll_segment *)segment)->queue);
}

static COLD int failure_among_missing(const struct coll_segment *segment, uint32_t sequence)
{
    for (int member = 0; member < segment->size; member++)
        if (member != segment->rank && segment->peers[member]->error &&
            !coll_segment_has_posted(segment, member, sequence))
            return segment->peers[member]->error;
    return 0;
}

bool coll_segment_wait_is_over(void *argument)
{
    struct coll_segment_wait *wait = argument;
    const struct coll_segment *segment = wait->segment;
    for (; wait->next < wait->end; wait->next++) {
        if (wait->next == segment->rank ||
            coll_segment_has_posted(segment, wait->next, wait->sequence))
            continue;
        /* The cache misses on the later members' flags overlap with this one. */
        for (int member = wait->next + 1; member < wait->end; member++)
            __builtin_prefetch(coll_segment_flag(segment, member, wait->sequence));
        if (UNLIKELY(*segment->comm_error))
            wait->error = *segment->comm_error;
        else if (UNLIKELY(processes.failures > 0))
            wait->error = failure_among_missing(segment, wait->sequence);
        return wait->error != 0;
    }
    wait->error = 0;
    return true;
}

static inline int await(struct coll_segment_wait *wait)
{
    if (!coll_segment_wait_is_over(wait))
        progress_wait(coll_segment_wait_is_over, describe_segment_wait, wait);
    return wait->error;
}

int coll_segment_await_all(struct coll_segment *segment, uint32_t sequence)
{
    struct coll_segment_wait wait = coll_segment_wait_for_all(segment, sequence);
    if (UNLIKELY(segment->cpus) && !coll_segment_wait_is_over(&wait))
        coll_segment_wait_oversubscribed(&wait);
    TRY(await(&wait));
    coll_segment_set_all_posted(segment, sequence);
    return 0;
}

int coll_segment_await_one(struct coll_segment *segment, int member)
{
    return await(&(struct coll_segment_wait){segment, segment->sequence, member, member + 1, 0});
}

static bool signatures_differ(struct call_signature one, struct call_signature other)
{
    return one.kind != other.kind || one.root != other.root || one.op != other.op;
}

/* The name and call site of this member's call are known only while it is in that call. */
static int signature_error(const struct coll_segment *segment, struct call_signature own,
                           int member, struct call_signature other, bool is_past)
{
    bool is_in_call = !is_past && list_is_empty(&segment->queue);
    struct coll_mismatch mismatch = {{
        call_info_make(this_job.rank, is_in_call ? current_call.name : NULL, own.kind, own.root,
                       own.op),
        call_info_make(segment->peers[member]->process, NULL, other.kind, other.root, other.op),
    }};
    return mismatch_error(&mismatch, is_in_call ? call_site(&current_call) : NULL, is_past);
}

void coll_segment_add_to_digests(struct coll_segment *segment)
{
    if (segment->is_in_digests)
        return;
    segment->is_in_digests = true;
    struct call_signature signature = segment->signatures.current;
    uint64_t hash = digest_mix((uint64_t)segment->sequence << 16 | signature.kind << 12 |
                               signature.op << 7 | signature.root);
    if (!list_is_empty(&segment->queue))
        digests_disable();
    digest_add_sent(segment->peers[(segment->rank + 1) % segment->size]->process, hash);
    digest_add_received(
        segment->peers[(segment->rank + segment->size - 1) % segment->size]->process, hash);
}

int coll_segment_final_check(struct coll_segment *segment)
{
    int error = coll_segment_end_call(segment, 0);
    if (segment->mismatch_sequence == segment->sequence)
        return error;
    for (int member = 0; member < segment->size && !error; member++) {
        const struct coll_flag *flag = coll_segment_flag(segment, member, segment->sequence);
        if (atomic_load_explicit(&flag->sequence, memory_order_acquire) == segment->sequence &&
            signatures_differ(flag->signatures.current, segment->signatures.current))
            error = signature_error(segment, segment->signatures.current, member,
                                    flag->signatures.current, true);
    }
    return error;
}

int coll_segment_mismatch(struct coll_segment *segment, int member)
{
    const struct coll_flag *own = coll_segment_flag(segment, segment->rank, segment->sequence);
    const struct coll_flag *other = coll_segment_flag(segment, member, segment->sequence);
    bool differs_now = signatures_differ(other->signatures.current, own->signatures.current);
    if (!differs_now && other->size == own->size) {
        if (segment->mismatch_sequence != segment->sequence - 1)
            segment->deferred_error = signature_error(segment, own->signatures.previous, member,
                                                      other->signatures.previous, true);
        segment->mismatch_sequence = segment->sequence - 1;
        return 0;
    }
    segment->mismatch_sequence = segment->sequence;
    if (differs_now)
        return signature_error(segment, own->signatures.current, member, other->signatures.current,
                               false);
    digests_disable();
    if (other->size >> FLAG_FORMAT_SHIFT != own->size >> FLAG_FORMAT_SHIFT)
        return fail(WEFT_ERR_NOT_SAME,
                    "rank %d reduces another datatype than this rank; give a reduction the same "
                    "count and datatype on all ranks",
                    member);
    int64_t bytes = flag_encode_size(0, 1) - 1;
    return fail(other->size > own->size ? WEFT_ERR_TRUNCATE : WEFT_ERR_NOT_SAME,
                "the arguments of rank %d describe %lld bytes, and this rank's %lld; in a "
                "collective, counts and types must describe the same data on both sides",
                member, (long long)(other->size & bytes), (long long)(own->size & bytes));
}
