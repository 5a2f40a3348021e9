#include "check/arrival.h"

#include "boot/boot.h"
#include "check/finding.h"
#include "check/hold.h"
#include "check/postmark.h"
#include "p2p/interrupt.h"
#include "p2p/message.h"

#include <inttypes.h>

static COLD void report_mismatch(const struct weft_peer *peer, const struct postmark *postmark,
                                 const struct request *receive, int tag, int64_t size)
{
    struct finding finding;
    if (!finding_begin(&finding, FINDING_TYPES, &receive->site->place, &postmark->place))
        return;
    char text[UNIT_TEXT_SIZE];
    finding_report(&finding,
                   "rank %d sends %" PRId64 " x %s with tag %d in %s, but rank %d receives that "
                   "as %" PRId64 " x %s in %s; %s",
                   peer->process, size / MAX(postmark->unit.size, 1), postmark->unit_text, tag,
                   finding.there, boot_job.rank,
                   receive->size / MAX(unit_type(receive->type)->size, 1),
                   unit_describe(receive->type, text), finding.here,
                   signature_agrees(&postmark->unit, receive->type, size)
                       ? "receive with a larger count, or send less"
                       : "give both calls the same basic types in the same order");
}

static void matched(struct weft_peer *peer, struct stamp stamp, const struct request *receive,
                    int tag, int64_t size)
{
    const struct postmark *postmark = stamp.postmark;
    if (UNLIKELY(size > receive->size || !signature_agrees(&postmark->unit, receive->type, size)))
        report_mismatch(peer, postmark, receive, tag, size);
    if (postmark->wants_receipt)
        receipt_give(peer, stamp.number, true);
}

static void dropped(struct weft_peer *peer, struct stamp stamp, int tag, int64_t size)
{
    const struct postmark *postmark = stamp.postmark;
    struct finding finding;
    bool is_excused = channels_were_closed || processes.failures > 0;
    if (!is_excused && finding_begin(&finding, FINDING_MESSAGES, &postmark->place, NULL))
        finding_report(&finding,
                       "rank %d never received the message of %" PRId64 " x %s with tag %d from "
                       "rank %d's %s; receive it before MPI_Finalize, and before its communicator "
                       "is freed, or do not send it",
                       boot_job.rank, size / MAX(postmark->unit.size, 1), postmark->unit_text, tag,
                       peer->process, finding.here);
    if (postmark->wants_receipt) {
        receipt_give(peer, stamp.number, false);
        receipts_flush(); /* no poll need follow */
    }
}

void arrivals_start(void)
{
    stamp_hooks = (struct stamp_hooks){matched, dropped};
}

void arrivals_stop(void)
{
    while (progress_poll(true))
        continue;
}
