#include "tools/deadlock/exit_detection.h"

#include "base/clock.h"
#include "base/constants.h"
#include "base/object.h"
#include "base/parameter.h"
#include "p2p/am/active_message.h"
#include "p2p/engine.h"
#include "p2p/peer/local_exit.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/out_of_band.h"
#include "tools/deadlock/wave.h"

/* In units of the parameter `deadlock_delay`. With MPI_Init no rank may exit before the others, so
 * only a long idle period is worth a check. */
enum { DELAYS_IN_WORLD = 60, MOST_DELAYS_BETWEEN_CHECKS = 10 };

static int64_t next_check;
static uint32_t sent_count; /* of exits */

static void handle_exits(int from, struct oob_fragment fragment)
{
    (void)from;
    const uint8_t *kinds = fragment.bytes;
    for (size_t i = 0; i < fragment.size && fragment.offset + i < (size_t)this_job.size; i++)
        if (kinds[i] == EXIT_CERTAIN || kinds[i] == EXIT_PRESUMED)
            exits_add((int)(fragment.offset + i), kinds[i]);
    if (exit_count != sent_count)
        oob_has_work = true;
}

static void handle_own_exit(int from, struct oob_fragment fragment)
{
    (void)fragment;
    if (from < this_job.size)
        exits_add(from, EXIT_CERTAIN);
    oob_has_work = true;
}

/* A fabric does not report the orderly end of a connection. */
static void announce_own_exit(void)
{
    for (int rank = 0; rank < this_job.size; rank++) {
        const struct weft_peer *peer = processes.peers[rank];
        if (peer && rank != this_job.rank && !peer_shares_memory(peer) && !rank_has_exited(rank))
            oob_send(rank, OOB_OWN_EXIT, 0, "", 1);
    }
}

static void check_at_once(struct weft_peer *peer)
{
    (void)peer;
    next_check = 0;
    oob_has_work = true;
}

void exit_detection_start(void)
{
    static struct failure_listener listener = {.peer_failed = check_at_once};
    oob_set_handler(OOB_EXITS, handle_exits);
    oob_set_handler(OOB_OWN_EXIT, handle_own_exit);
    engine_notify_exit = announce_own_exit;
    if (!bootstrap_can_relay())
        peer_listen_for_failures(&listener);
}

static void check_on(int rank)
{
    struct weft_peer *peer;
    if (peer_get(rank, &peer) != 0)
        return;
    bool is_local = bootstrap_host_of(rank) == bootstrap_host_of(this_job.rank);
    if (is_local && local_rank_has_exited(peer))
        exits_add(rank, EXIT_CERTAIN);
    else if (!is_local && peer->error)
        exits_add(rank, EXIT_PRESUMED);
}

/* Between hosts, a transport may notice an exit only when it sends, so the list goes out even if it
 * has not changed. */
static void send_exits(int rank)
{
    const struct weft_peer *peer = processes.peers[rank];
    if (!peer || (exit_count == sent_count && (peer_shares_memory(peer) || am_has_backlog(peer))))
        return;
    size_t size;
    const uint8_t *kinds = exits_by_rank(&size);
    oob_send(rank, OOB_EXITS, 0, kinds, size);
}

int64_t exit_detection_deadline(void)
{
    if (bootstrap_can_relay() || this_job.size == 1)
        return INT64_MAX;
    if (exit_count == 0 && object_find(OBJECT_COMM, WEFT_COMM_WORLD))
        return MAX(next_check,
                   idle_period.since + DELAYS_IN_WORLD * parameters.deadlock_delay * MILLISECOND);
    return exit_count == sent_count ? next_check : 0;
}

void exit_detection_advance(int64_t now)
{
    if (now < exit_detection_deadline())
        return;
    int64_t delay = MAX(parameters.deadlock_delay * MILLISECOND, 10 * MILLISECOND);
    next_check =
        now + MIN(MAX((now - idle_period.since) / 4, delay), MOST_DELAYS_BETWEEN_CHECKS * delay);
    uint32_t known;
    do {
        known = exit_count;
        wave_visit_neighbours(check_on);
    } while (exit_count != known);
    wave_visit_neighbours(send_exits);
    sent_count = exit_count;
}
