#include "tools/check/note.h"

#include "bootstrap/bootstrap.h"
#include "tools/check/finding.h"

#include <inttypes.h>

bool note_may_go_to(int process)
{
    return process < this_job.size &&
           (processes.peers[process] || object_find(OBJECT_COMM, WEFT_COMM_WORLD));
}

int note_prepare(struct weft_peer *peer, const struct note *note, struct sent_note *sent)
{
    *sent = (struct sent_note){UINT32_MAX, note->kind, note->bytes};
    if (!note->sender_info)
        return 0;
    sent->sender_info = note->sender_info->id;
    return postmark_define(peer, note->sender_info);
}

struct note note_read(int process, const struct sent_note *sent)
{
    return (struct note){postmark_of(process, sent->sender_info), sent->kind, sent->bytes};
}

/* Ranks that disagree on the kind of collective hear of that from the collective itself. */
void notes_compare(int process, const struct note *given, const struct note *expected)
{
    const struct sender_info *theirs = given->sender_info, *ours = expected->sender_info;
    struct finding finding;
    if (!theirs || !ours || given->kind != expected->kind ||
        (given->bytes == expected->bytes && units_agree(&theirs->unit, &ours->unit, given->bytes)))
        return;
    if (finding_begin(&finding, FINDING_TYPES, &ours->place, &theirs->place))
        finding_report(&finding,
                       "rank %d gives %" PRId64 " x %s to %s, but rank %d expects %" PRId64
                       " x %s in %s; make the counts and basic types agree exactly",
                       process, given->bytes / MAX(theirs->unit.size, 1), theirs->unit_text,
                       finding.there, this_job.rank, expected->bytes / MAX(ours->unit.size, 1),
                       ours->unit_text, finding.here);
}
