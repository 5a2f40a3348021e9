/* Whole messages, sent over the test transport, meet the receives that the model says, although the
 * transport reorders and refuses frames and the sequence numbers wrap.
 *
 * One process plays several ranks. All messages then share one order, and so their matches do not
 * depend on when they arrive.
 * with: WEFT_EAGER_BUDGET=2K WEFT_UNEXPECTED_LIMIT=8K */
#include "base/counter.h"
#include "base/parameter.h"
#include "init/process.h"
#include "match_model.h"
#include "p2p/engine.h"
#include "p2p/p2p.h"
#include "p2p/peer/peer.h"
#include "progress/global_lock.h"

#include <libgen.h>
#include <limits.h>

enum { RANKS = 4, STEPS = 1500, ROUNDS = 6, LONGEST = 20000 };

static struct operation {
    struct request request;
    bool is_send;
    int source, tag;
    int partner; /* of a receive: the send that the model gives it */
    int64_t size;
    unsigned char data[LONGEST];
} operations[2 * STEPS];

static int operation_count;
static struct model_queue posted, unexpected;
static struct group everyone = {.size = RANKS, .first = 0, .stride = 0};
static struct comm comm = {.size = RANKS, .remote_size = RANKS, .remote_group = &everyone};
static struct weft_peer *peer;

static struct operation *begin(bool is_send, int source, int tag)
{
    struct operation *operation = &operations[operation_count++];
    operation->is_send = is_send;
    operation->source = source;
    operation->tag = tag;
    request_prepare(&operation->request);
    return operation;
}

static void send(int source, int tag)
{
    int id = operation_count, receive = model_take(&posted, source, tag);
    if (receive == NOBODY)
        model_add(&unexpected, source, tag, id);
    else
        operations[receive].partner = id;
    struct operation *operation = begin(true, source, tag);
    operation->size = random_below(LONGEST >> random_below(14));
    for (int64_t i = 0; i < operation->size; i++)
        operation->data[i] = (unsigned char)(id + i + i / 251);
    comm.rank = source;
    CHECK_EQUAL(p2p_start_send(operation->data, operation->size, datatype_predefined(WEFT_BYTE), 0,
                               tag, &comm, CHANNEL_USER, random_below(5) ? 0 : SEND_SYNCHRONOUS,
                               &operation->request),
                0);
}

static void receive(int source, int tag)
{
    int id = operation_count;
    struct operation *operation = begin(false, source, tag);
    operation->partner = model_take(&unexpected, source, tag);
    if (operation->partner == NOBODY)
        model_add(&posted, source, tag, id);
    CHECK_EQUAL(p2p_start_receive(operation->data, LONGEST, datatype_predefined(WEFT_BYTE), source,
                                  tag, &comm, CHANNEL_USER, &operation->request),
                0);
}

static bool all_have_arrived(void *unused)
{
    (void)unused;
    return peer->expected_sequence == peer->next_sequence;
}

static void verify(struct operation *operation)
{
    CHECK_EQUAL(request_wait(&operation->request), 0);
    const struct status *status = &operation->request.status;
    CHECK_EQUAL(status->cancelled, !operation->is_send && operation->partner == NOBODY);
    if (operation->is_send || status->cancelled)
        return;
    const struct operation *sent = &operations[operation->partner];
    CHECK_EQUAL(status->source, sent->source);
    CHECK_EQUAL(status->tag, sent->tag);
    CHECK_EQUAL(status->bytes, sent->size);
    CHECK(memcmp(operation->data, sent->data, (size_t)sent->size) == 0);
}

static void play_round(void)
{
    int64_t tags = 1 << random_below(7), send_share = 50;
    operation_count = 0;
    peer->next_sequence = peer->expected_sequence = UINT32_MAX - (uint32_t)random_below(STEPS / 10);
    for (int step = 0; step < STEPS; step++) {
        if (step % 200 == 0)
            send_share = random_between(20, 80);
        int source = (int)random_below(RANKS), tag = (int)random_below(tags);
        if (random_below(100) < send_share)
            send(source, tag);
        else
            receive(random_below(8) ? source : WEFT_ANY_SOURCE,
                    random_below(8) ? tag : WEFT_ANY_TAG);
        if (random_below(4) == 0)
            progress_poll(true);
    }
    while (unexpected.count > 0)
        receive(WEFT_ANY_SOURCE, WEFT_ANY_TAG);
    progress_wait(all_have_arrived, NULL, NULL);
    CHECK(peer->next_sequence < INT32_MAX);
    while (posted.count > 0)
        p2p_cancel_receive(&operations[model_remove(&posted, 0)].request);
    for (int id = 0; id < operation_count; id++)
        verify(&operations[id]);
}

int main(int argc, char **argv)
{
    char folder[PATH_MAX];
    CHECK(argc > 0);
    snprintf(folder, sizeof folder, "%s/transports", dirname(argv[0]));
    CHECK_EQUAL(parameter_set("transport_path", folder, "test"), 0);
    CHECK_EQUAL(parameter_set("transports", "test", "test"), 0);
    global_lock();
    CHECK_EQUAL(process_setup(), 0);
    CHECK_EQUAL(engine_acquire(WEFT_THREAD_SINGLE, true), 0);
    CHECK_EQUAL(context_open(&comm.context), 0);
    CHECK_EQUAL(peer_get(0, &peer), 0);
    CHECK(comm.context && peer);
    comm.common_context = comm.context->id;
    for (int round = 0; round < ROUNDS; round++)
        play_round();
    CHECK(counters.early_frames > 0 && counters.backlogged_frames > 0);
    CHECK(counters.unexpected_messages > 0 && counters.rendezvous_messages > 0);
    engine_drain();
    engine_release();
    global_unlock();
    return 0;
}
