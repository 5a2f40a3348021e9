#include "tools/deadlock/presence.h"

#include "p2p/peer.h"
#include "tools/deadlock/courier.h"
#include "tools/deadlock/exits.h"
#include "transport/registry.h"

#include <stdlib.h>

enum { QUESTION, ANSWER }; /* a letter's number */

/* A rank is asked again only once it has answered, so questions never pile up. */
static struct exchange {
    bool is_asked, is_owed_answer;
    uint32_t answers;
} * exchanges; /* by rank */

static bool has_room(void)
{
    return exchanges || (exchanges = calloc(this_job.size, sizeof *exchanges));
}

static void send_letter(int rank, uint32_t number)
{
    courier_send(rank, TOPIC_PRESENCE, number, "", 1);
}

static enum task_outcome answer_all(struct task *task)
{
    (void)task;
    for (int rank = 0; rank < this_job.size; rank++) {
        if (exchanges[rank].is_owed_answer)
            send_letter(rank, ANSWER);
        exchanges[rank].is_owed_answer = false;
    }
    return TASK_FINISHED;
}

static void take_letter(int from, struct letter_piece piece)
{
    static struct task answering = {.run = answer_all};
    if (!bootstrap_can_relay() || from >= this_job.size || !has_room())
        return;
    if (piece.number == QUESTION) {
        exchanges[from].is_owed_answer = true;
        progress_defer(&answering);
    } else {
        exchanges[from].is_asked = false;
        exchanges[from].answers++;
    }
}

static void send_question(int rank)
{
    exits_ask();
    if (!exchanges[rank].is_asked && !rank_has_exited(rank))
        send_letter(rank, QUESTION);
    exchanges[rank].is_asked = true;
}

static struct weft_presence presence_of(struct weft_peer *peer, bool ask)
{
    int rank = peer->process;
    if (!bootstrap_can_relay() || rank >= this_job.size || !has_room())
        return (struct weft_presence){0};
    if (ask)
        send_question(rank);
    return (struct weft_presence){exchanges[rank].answers, rank_has_exited(rank)};
}

void presence_start(void)
{
    courier_listen(TOPIC_PRESENCE, take_letter);
    transports.presence = presence_of;
}
