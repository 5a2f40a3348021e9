/* Which of a guard's links work, and which one carries each rail's frames. */
#include "transport/failover/guard_records.h"
#include "transport/warning.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STALLS_BEFORE_ABANDONING = 6 };

static bool is_backup(struct guard *guard, const struct guard_link *link)
{
    return link == guard_backup_link(guard);
}

static uint32_t nic_bit(const struct guard_link *link)
{
    return 1u << link->endpoint->rail % 32;
}

uint32_t guard_failed_links(const struct guard *guard)
{
    uint32_t failed = 0;
    for (int i = 0; i < guard->rail_count; i++)
        failed |= (uint32_t)(guard->links[i].state == LINK_FAILED) << i;
    return failed;
}

/* Says whether the backup link can be used. */
static bool open_backup(struct guard *guard)
{
    struct guard_link *link = guard_backup_link(guard);
    const struct guard_backup *backup = &guard->backup;
    if (link->endpoint || !backup->instance)
        return link->endpoint && link->state == LINK_UP;
    int count = backup->instance->transport->reach(backup->instance, guard->rails[0].endpoint.peer,
                                                   &backup->remote, backup->address,
                                                   backup->address_size, guard->backup_rails);
    if (count <= 0)
        return false;
    guard->backup_rail_count = count;
    link->endpoint = guard->backup_rails[0];
    assert(link->endpoint->frame_limit >= GUARD_FRAME_LIMIT && !link->endpoint->transport->connect);
    guard_poll_often(backup->instance);
    return true;
}

static struct guard_link *first_in_state(struct guard *guard, enum guard_link_state state)
{
    for (struct guard_link *link = guard->links; link < guard_backup_link(guard); link++)
        if (link->state == state)
            return link;
    return NULL;
}

/* NULL if all have failed. */
static struct guard_link *best_link(struct guard *guard)
{
    struct guard_link *best = first_in_state(guard, LINK_UP);
    if (!best && open_backup(guard))
        best = guard_backup_link(guard);
    return best ? best : first_in_state(guard, LINK_SILENT);
}

static void assign_rails(struct guard *guard)
{
    struct guard_link *best = best_link(guard);
    for (struct guard_rail *rail = guard->rails; rail < guard->rails + guard->rail_count; rail++) {
        rail->link = rail->own->state == LINK_UP ? rail->own : best;
        const struct weft_endpoint *carrier = rail->link->endpoint;
        rail->endpoint.traits =
            rail->own->endpoint->traits | (rail->own->state == LINK_UP ? 0 : WEFT_RAIL_DOWN);
        rail->endpoint.bulk_limit =
            carrier->traits & WEFT_MAY_LOSE_FRAMES ? 0 : carrier->bulk_limit;
    }
}

/* Where the latest news of a NIC is bad, a new peer does not wait to find that out again. */
void guard_links_start(struct guard *guard)
{
    for (struct guard_link *link = guard->links; link < guard_backup_link(guard); link++)
        link->state = guard_nics_of(guard)->down & nic_bit(link) ? LINK_SILENT : LINK_UP;
    assign_rails(guard);
}

void guard_links_probe(struct guard *guard, struct guard_link *link)
{
    link->is_used = false;
    link->awaits_answer = true;
    link->probed_at = link->answer_wait.silent_for;
    guard_send_control(guard, link, GUARD_PROBE);
    guard_watch(guard);
}

/* The peer is probed at once, which tells it of a failure, and shows that it lives. */
static void move_traffic(struct guard *guard)
{
    assign_rails(guard);
    guard_links_probe(guard, guard->rails[0].link);
    guard_begin_resending(guard);
}

static void note_loss(struct guard *guard, struct guard_link *link, const char *reason)
{
    guard_nics_of(guard)->down |= nic_bit(link);
    guard_nics_of(guard)->suspect |= nic_bit(link);
    transport_set_of(&guard->instance->base)->counters->fabric_breaks++;
    free(guard->loss_reason);
    guard->loss_reason = strdup(reason);
    guard->unreported = link;
}

/* False if the peer cannot do without the link, which then stays as it is. The user is not warned
 * if the reason is NULL. */
static bool fail_link(struct guard *guard, struct guard_link *link, const char *reason)
{
    enum guard_link_state before = link->state;
    if (before == LINK_FAILED)
        return true;
    link->state = LINK_FAILED;
    if (link->has_unkept_frames || !best_link(guard)) {
        link->state = before;
        return false;
    }
    link->awaits_answer = false;
    if (!is_backup(guard, link))
        link->endpoint->transport->abandon(link->endpoint);
    if (reason && before == LINK_UP && !is_backup(guard, link))
        note_loss(guard, link, reason);
    bool was_in_use = guard->rails[0].link == link;
    if (before == LINK_UP || was_in_use)
        move_traffic(guard);
    return true;
}

/* What it sent before may still be on its way, but it wants nothing more. */
static void note_closing(struct guard *guard)
{
    guard->has_closed = true;
    guard_drop_frames(guard);
    for (struct guard_link *link = guard->links; link < guard_backup_link(guard); link++)
        link->keeps_frames = false;
}

bool guard_link_failed(struct weft_endpoint *rail, const struct weft_endpoint *endpoint,
                       const char *reason)
{
    struct guard *guard = guard_of(rail);
    if (guard && !reason)
        note_closing(guard);
    for (int i = 0; guard && reason && i <= guard->rail_count; i++)
        if (guard->links[i].endpoint == endpoint)
            return fail_link(guard, &guard->links[i], reason);
    return false;
}

void guard_accept(struct weft_endpoint *rail, const struct weft_instance *instance)
{
    struct guard *guard = guard_of(rail);
    if (guard && instance == guard->backup.instance)
        open_backup(guard);
}

/* Only once the peer has been heard again, as its death is for the launcher to report. */
static void warn_of_loss(struct guard *guard)
{
    const struct weft_endpoint *lost = guard->unreported->endpoint;
    const char *fabric = lost->transport->name,
               *rail = lost->description ? lost->description : fabric;
    const char *reason = guard->loss_reason ? guard->loss_reason : "out of memory";
    uint64_t rank = guard->backup.remote.name.rank;
    if (is_backup(guard, guard->rails[0].link))
        transport_warn_once(fabric,
                            "%s cannot reach rank %" PRIu64 " (%s); nothing is lost, and the job "
                            "goes on over tcp, which is slower; check the fabric%s",
                            fabric, rank, reason, transport_locked_memory_advice());
    else if (guard->unreported->state != LINK_UP)
        transport_warn_once(rail,
                            "the rail %s to rank %" PRIu64
                            " is down (%s); nothing is lost, and the "
                            "job goes on over the other rails; check that NIC and its link",
                            rail, rank, reason);
    guard->unreported = NULL;
}

static void note_answer(struct guard *guard, struct guard_link *link)
{
    link->awaits_answer = false;
    link->answer_wait = (struct stall_watch){0};
    if (is_backup(guard, link) || link->state == LINK_FAILED)
        return;
    guard_nics_of(guard)->down &= ~nic_bit(link);
    if (!(link->endpoint->traits & WEFT_MAY_LOSE_FRAMES)) {
        link->keeps_frames = false;
        link->has_unkept_frames = true; /* in one direction or the other */
    }
    if (link->state != LINK_SILENT)
        return;
    bool had_no_way = guard->rails[0].link->state == LINK_SILENT;
    link->state = LINK_UP;
    link->ack_wait = (struct stall_watch){0};
    assign_rails(guard);
    if (had_no_way)
        guard_begin_resending(guard);
}

void guard_links_hear(struct guard *guard, const struct guard_control *control)
{
    guard->was_heard = true;
    if (control->type == GUARD_ANSWER)
        note_answer(guard, &guard->links[control->link]);
    /* A link that the peer has given up may only have been silent, and is for the peer to report.
     */
    for (int i = 0; i < guard->rail_count; i++)
        if (control->failed_links >> i & 1 && !fail_link(guard, &guard->links[i], NULL))
            guard_host->peer_failed(guard->rails[0].endpoint.peer,
                                    "each rail has failed at one end; check the fabric's links");
    if (guard->unreported && control->type == GUARD_ANSWER)
        warn_of_loss(guard);
}

void guard_links_abandon_silent(struct guard *guard)
{
    for (struct guard_link *link = guard->links; link < guard_backup_link(guard); link++)
        if (link->state == LINK_SILENT && link != guard->rails[0].link)
            fail_link(guard, link, NULL);
}

/* One fault hits the links to many peers, so the rest are quicker to be left. That does no harm if
 * it is wrong, as they are used again when they answer. */
static int64_t patience_with(const struct guard *guard, const struct guard_link *link)
{
    return guard_stall_time() /
           (guard_nics_of(guard)->suspect & nic_bit(link) ? REVIEWS_PER_STALL : 1);
}

static void leave_silent_link(struct guard *guard, struct guard_link *link)
{
    char reason[WEFT_REASON_SIZE];
    snprintf(reason, sizeof reason, "it has not answered there for %.1f s, but does elsewhere",
             (double)link->answer_wait.silent_for / SECOND);
    link->state = LINK_SILENT;
    note_loss(guard, link, reason);
    move_traffic(guard);
}

static enum stall_verdict answer_verdict(const struct guard *guard, const struct guard_link *link)
{
    return stall_verdict(&link->answer_wait, patience_with(guard, link));
}

static void judge(struct guard *guard, struct guard_link *link)
{
    if (link->state == LINK_SILENT) {
        if (link->answer_wait.silent_for >= STALLS_BEFORE_ABANDONING * guard_stall_time() &&
            link != guard->rails[0].link)
            fail_link(guard, link, NULL);
    } else if (link->state == LINK_FAILED || link->has_unkept_frames) {
        return;
    } else if (answer_verdict(guard, link) == STALL_CERTAIN) {
        leave_silent_link(guard, link);
    } else if (answer_verdict(guard, link) == STALL_NONE &&
               stall_verdict(&link->ack_wait, guard_stall_time()) == STALL_CERTAIN) {
        link->ack_wait = (struct stall_watch){0};
        if (!fail_link(guard, link, "it answers, but has lost a packet"))
            guard_begin_resending(guard);
    }
}

/* Probes for a stopped peer would pile up, so one is repeated ever more seldom. */
static bool is_due_for_probe(const struct guard_link *link, bool is_wanted)
{
    if (link->state == LINK_FAILED || !link->endpoint)
        return false;
    if (link->awaits_answer)
        return link->unsent ||
               link->answer_wait.silent_for >= 2 * link->probed_at + guard_stall_time() / 4;
    return is_wanted || link->is_used || link->state == LINK_SILENT;
}

/* While a link that is up does not answer, the others are asked too, to tell it from the peer. The
 * backup link is asked if none of them answers. */
static bool send_probes(struct guard *guard)
{
    bool has_suspect = false, has_hope = false, awaits_answer = false;
    for (const struct guard_link *link = guard->links; link < guard_backup_link(guard); link++) {
        has_suspect |= link->state == LINK_UP && answer_verdict(guard, link) != STALL_NONE;
        has_hope |=
            link->state == LINK_UP && link->answer_wait.silent_for < patience_with(guard, link);
    }
    bool asks_backup = has_suspect && !has_hope && open_backup(guard);
    const struct guard_link *oldest = guard_link_of_oldest(guard);
    for (struct guard_link *link = guard->links; link <= guard_backup_link(guard); link++) {
        if (is_due_for_probe(link, link == oldest ||
                                       (is_backup(guard, link) ? asks_backup : has_suspect)))
            guard_links_probe(guard, link);
        awaits_answer |= link->awaits_answer;
    }
    return awaits_answer;
}

bool guard_links_review(struct guard *guard, int64_t step)
{
    if (guard->has_closed)
        return false;
    uint64_t acknowledged = guard->delivery.acknowledged;
    bool is_stuck = acknowledged < guard->sent_at_review && acknowledged == guard->acked_at_review;
    const struct guard_link *stuck = is_stuck ? guard_link_of_oldest(guard) : NULL;
    enum stall_evidence waited = guard->was_heard ? STALL_PEER_ALIVE : STALL_PEER_QUIET;
    for (struct guard_link *link = guard->links; link <= guard_backup_link(guard); link++) {
        stall_note(&link->answer_wait, link->awaits_answer ? waited : STALL_NO_WAIT, step);
        stall_note(&link->ack_wait, link == stuck ? waited : STALL_NO_WAIT, step);
        if (!is_backup(guard, link))
            judge(guard, link);
    }
    guard->was_heard = false;
    guard->sent_at_review = guard->delivery.next_number;
    guard->acked_at_review = acknowledged;
    return send_probes(guard) || guard->kept_bytes > 0;
}
