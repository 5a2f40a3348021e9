#include "tools/check/messages.h"

#include "bootstrap/bootstrap.h"
#include "p2p/comm_failure.h"
#include "p2p/matching/message.h"
#include "tools/check/diagnostic.h"
#include "tools/check/held_send.h"
#include "tools/check/internal.h"
#include "tools/check/sender_info.h"

#include <inttypes.h>

static COLD void report_mismatch(const struct weft_peer *peer,
                                 const struct sender_info *sender_info,
                                 const struct request *receive, int tag, int64_t size)
{
    struct check_diagnostic diagnostic;
    if (!diagnostic_begin(&diagnostic, DIAGNOSTIC_TYPES,
                          &((const struct check_site *)receive->site)->location,
                          &sender_info->location))
        return;
    char text[SIGNATURE_TEXT_SIZE];
    diagnostic_report(&diagnostic,
                      "rank %d sends %" PRId64 " x %s with tag %d in %s, but rank %d receives that "
                      "as %" PRId64 " x %s in %s; %s",
                      peer->process, size / MAX(sender_info->unit.size, 1), sender_info->unit_text,
                      tag, diagnostic.there, this_job.rank,
                      receive->size / MAX(signature_unit_type(receive->type)->size, 1),
                      signature_unit_describe(receive->type, text), diagnostic.here,
                      signature_matches(&sender_info->unit, receive->type, size)
                          ? "receive with a larger count, or send less"
                          : "give both calls the same basic types in the same order");
}

static COLD void report_early(const struct weft_peer *peer, const struct sender_info *sender_info,
                              const struct request *receive, int tag)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_READY, &sender_info->location,
                         &((const struct check_site *)receive->site)->location))
        diagnostic_report(&diagnostic,
                          "the message with tag %d of rank %d's %s arrived before rank %d's %s was "
                          "posted, which a ready send must not; use MPI_Send, or wait until the "
                          "receiver says that it is ready",
                          tag, peer->process, diagnostic.here, this_job.rank, diagnostic.there);
}

static void matched(struct weft_peer *peer, struct message_metadata metadata,
                    const struct request *receive, int tag, int64_t size)
{
    const struct sender_info *sender_info = metadata.sender_info;
    if (UNLIKELY(size > receive->size ||
                 !signature_matches(&sender_info->unit, receive->type, size)))
        report_mismatch(peer, sender_info, receive, tag, size);
    if (UNLIKELY(sender_info->is_ready && metadata.was_unexpected))
        report_early(peer, sender_info, receive, tag);
    if (sender_info->wants_ack)
        match_ack_send(peer, metadata.number, true);
}

static void dropped(struct weft_peer *peer, struct message_metadata metadata, int tag, int64_t size)
{
    const struct sender_info *sender_info = metadata.sender_info;
    struct check_diagnostic diagnostic;
    bool is_expected = channels_were_closed || processes.failures > 0;
    if (!is_expected &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_MESSAGES, &sender_info->location, NULL))
        diagnostic_report(
            &diagnostic,
            "rank %d never received the message of %" PRId64 " x %s with tag %d from "
            "rank %d's %s; receive it before MPI_Finalize, and before its communicator "
            "is freed, or do not send it",
            this_job.rank, size / MAX(sender_info->unit.size, 1), sender_info->unit_text, tag,
            peer->process, diagnostic.here);
    if (sender_info->wants_ack) {
        match_ack_send(peer, metadata.number, false);
        match_acks_flush(); /* no poll need follow */
    }
}

void check_messages_start(void)
{
    metadata_hooks = (struct metadata_hooks){matched, dropped, check_resume_send};
}

void check_messages_stop(void)
{
    while (progress_poll(true))
        continue;
}
