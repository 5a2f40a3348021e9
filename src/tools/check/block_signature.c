#include "tools/check/block_signature.h"

#include "bootstrap/bootstrap.h"
#include "tools/check/diagnostic.h"

#include <inttypes.h>

bool block_signature_may_go_to(int process)
{
    return process < this_job.size &&
           (processes.peers[process] || object_find(OBJECT_COMM, WEFT_COMM_WORLD));
}

int block_signature_pack(struct weft_peer *peer, const struct block_signature *signature,
                         struct packed_signature *sent)
{
    *sent = (struct packed_signature){UINT32_MAX, signature->kind, signature->bytes};
    if (!signature->sender_info)
        return 0;
    sent->sender_info = signature->sender_info->id;
    return sender_info_define(peer, signature->sender_info);
}

struct block_signature block_signature_unpack(int process, const struct packed_signature *sent)
{
    return (struct block_signature){sender_info_of(process, sent->sender_info), sent->kind,
                                    sent->bytes};
}

/* Ranks that disagree on the kind of collective get an error from the collective itself. */
void block_signatures_compare(int process, const struct block_signature *given,
                              const struct block_signature *expected)
{
    const struct sender_info *theirs = given->sender_info, *ours = expected->sender_info;
    struct check_diagnostic diagnostic;
    if (!theirs || !ours || given->kind != expected->kind ||
        (given->bytes == expected->bytes &&
         signature_units_match(&theirs->unit, &ours->unit, given->bytes)))
        return;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_TYPES, &ours->location, &theirs->location))
        diagnostic_report(&diagnostic,
                          "rank %d gives %" PRId64 " x %s to %s, but rank %d expects %" PRId64
                          " x %s in %s; make the counts and basic types agree exactly",
                          process, given->bytes / MAX(theirs->unit.size, 1), theirs->unit_text,
                          diagnostic.there, this_job.rank,
                          expected->bytes / MAX(ours->unit.size, 1), ours->unit_text,
                          diagnostic.here);
}
