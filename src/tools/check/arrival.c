#include "tools/check/arrival.h"

#include "bootstrap/bootstrap.h"
#include "p2p/comm_failure.h"
#include "p2p/message.h"
#include "tools/check/finding.h"
#include "tools/check/hold.h"
#include "tools/check/postmark.h"

#include <inttypes.h>

static COLD void report_mismatch(const struct weft_peer *peer,
                                 const struct sender_info *sender_info,
                                 const struct request *receive, int tag, int64_t size)
{
    struct finding finding;
    if (!finding_begin(&finding, FINDING_TYPES, &((const struct site *)receive->site)->place,
                       &sender_info->place))
        return;
    char text[UNIT_TEXT_SIZE];
    finding_report(&finding,
                   "rank %d sends %" PRId64 " x %s with tag %d in %s, but rank %d receives that "
                   "as %" PRId64 " x %s in %s; %s",
                   peer->process, size / MAX(sender_info->unit.size, 1), sender_info->unit_text,
                   tag, finding.there, this_job.rank,
                   receive->size / MAX(unit_type(receive->type)->size, 1),
                   unit_describe(receive->type, text), finding.here,
                   signature_agrees(&sender_info->unit, receive->type, size)
                       ? "receive with a larger count, or send less"
                       : "give both calls the same basic types in the same order");
}

static void matched(struct weft_peer *peer, struct message_metadata stamp,
                    const struct request *receive, int tag, int64_t size)
{
    const struct sender_info *sender_info = stamp.sender_info;
    if (UNLIKELY(size > receive->size ||
                 !signature_agrees(&sender_info->unit, receive->type, size)))
        report_mismatch(peer, sender_info, receive, tag, size);
    if (sender_info->wants_receipt)
        receipt_give(peer, stamp.number, true);
}

static void dropped(struct weft_peer *peer, struct message_metadata stamp, int tag, int64_t size)
{
    const struct sender_info *sender_info = stamp.sender_info;
    struct finding finding;
    bool is_excused = channels_were_closed || processes.failures > 0;
    if (!is_excused && finding_begin(&finding, FINDING_MESSAGES, &sender_info->place, NULL))
        finding_report(&finding,
                       "rank %d never received the message of %" PRId64 " x %s with tag %d from "
                       "rank %d's %s; receive it before MPI_Finalize, and before its communicator "
                       "is freed, or do not send it",
                       this_job.rank, size / MAX(sender_info->unit.size, 1), sender_info->unit_text,
                       tag, peer->process, finding.here);
    if (sender_info->wants_receipt) {
        receipt_give(peer, stamp.number, false);
        receipts_flush(); /* no poll need follow */
    }
}

void arrivals_start(void)
{
    metadata_hooks = (struct metadata_hooks){matched, dropped};
}

void arrivals_stop(void)
{
    while (progress_poll(true))
        continue;
}
