#include "tools/deadlock/lookout.h"

#include "base/clock.h"
#include "base/constants.h"
#include "base/object.h"
#include "base/parameter.h"
#include "p2p/active_message.h"
#include "p2p/engine.h"
#include "p2p/local_exit.h"
#include "tools/deadlock/courier.h"
#include "tools/deadlock/exits.h"
#include "tools/deadlock/sweep.h"

/* In units of the parameter `deadlock_delay`. With MPI_Init no rank may exit before the others, so
 * only a long stall is worth a check. */
enum { DELAYS_IN_WORLD = 60, MOST_DELAYS_BETWEEN_CHECKS = 10 };

static int64_t next_check;
static uint32_t told_count; /* of exits */

static void take_exits(int from, struct letter_piece piece)
{
    (void)from;
    const uint8_t *kinds = piece.bytes;
    for (size_t i = 0; i < piece.size && piece.offset + i < (size_t)this_job.size; i++)
        if (kinds[i] == EXIT_CERTAIN || kinds[i] == EXIT_PRESUMED)
            exits_add((int)(piece.offset + i), kinds[i]);
    if (exit_count != told_count)
        courier_has_news = true;
}

static void take_farewell(int from, struct letter_piece piece)
{
    (void)piece;
    if (from < this_job.size)
        exits_add(from, EXIT_CERTAIN);
    courier_has_news = true;
}

/* A fabric does not report the orderly end of a connection. */
static void say_farewell(void)
{
    for (int rank = 0; rank < this_job.size; rank++) {
        const struct weft_peer *peer = processes.peers[rank];
        if (peer && rank != this_job.rank && !peer_shares_memory(peer) && !rank_has_exited(rank))
            courier_send(rank, TOPIC_FAREWELL, 0, "", 1);
    }
}

static void check_at_once(struct weft_peer *peer)
{
    (void)peer;
    next_check = 0;
    courier_has_news = true;
}

void lookout_start(void)
{
    static struct failure_listener listener = {.peer_failed = check_at_once};
    courier_listen(TOPIC_EXITS, take_exits);
    courier_listen(TOPIC_FAREWELL, take_farewell);
    engine_say_farewell = say_farewell;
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

/* Between hosts, a transport may notice an exit only after a frame, so one is sent without news. */
static void tell(int rank)
{
    const struct weft_peer *peer = processes.peers[rank];
    if (!peer || (exit_count == told_count && (peer_shares_memory(peer) || am_has_backlog(peer))))
        return;
    size_t size;
    const uint8_t *kinds = exits_by_rank(&size);
    courier_send(rank, TOPIC_EXITS, 0, kinds, size);
}

int64_t lookout_deadline(void)
{
    if (bootstrap_can_relay() || this_job.size == 1)
        return INT64_MAX;
    if (exit_count == 0 && object_find(OBJECT_COMM, WEFT_COMM_WORLD))
        return MAX(next_check,
                   stall.since + DELAYS_IN_WORLD * parameters.deadlock_delay * MILLISECOND);
    return exit_count == told_count ? next_check : 0;
}

void lookout_advance(int64_t now)
{
    if (now < lookout_deadline())
        return;
    int64_t delay = MAX(parameters.deadlock_delay * MILLISECOND, 10 * MILLISECOND);
    next_check = now + MIN(MAX((now - stall.since) / 4, delay), MOST_DELAYS_BETWEEN_CHECKS * delay);
    uint32_t known;
    do {
        known = exit_count;
        sweep_visit_neighbours(check_on);
    } while (exit_count != known);
    sweep_visit_neighbours(tell);
    told_count = exit_count;
}
