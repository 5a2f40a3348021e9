#include "core/peer.h"

#include "base/log.h"
#include "base/parameter.h"
#include "boot/boot.h"
#include "boot/fate.h"
#include "transport/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A process of another job. */
struct foreigner {
    struct weft_name name;
    struct secret secret;
    void *card;
    size_t card_size;
};

struct process_table processes;
static struct foreigner *foreigners; /* by process number, less the job's size */
static const struct weft_host *upcalls;
static uint8_t own_card[BOOT_CARD_LIMIT];
static size_t own_card_size;

static struct foreigner *foreigner_of(int process)
{
    return process < boot_job.size ? NULL : &foreigners[process - boot_job.size];
}

struct weft_name process_name(int process)
{
    const struct foreigner *foreigner = foreigner_of(process);
    return foreigner ? foreigner->name : (struct weft_name){boot_job.id, (uint64_t)process};
}

const struct secret *process_secret(int process)
{
    const struct foreigner *foreigner = foreigner_of(process);
    return foreigner ? &foreigner->secret : &boot_job.secret;
}

const char *process_label(int process)
{
    static char label[64];
    struct weft_name name = process_name(process);
    if (foreigner_of(process))
        snprintf(label, sizeof label, "rank %" PRIu64 " of job %" PRIx64, name.rank, name.job);
    else
        snprintf(label, sizeof label, "rank %d", process);
    return label;
}

int process_find(const struct weft_name *name)
{
    if (name->job == boot_job.id)
        return name->rank < (uint64_t)boot_job.size ? (int)name->rank : -1;
    for (int process = boot_job.size; process < processes.count; process++)
        if (memcmp(&foreigner_of(process)->name, name, sizeof *name) == 0)
            return process;
    return -1;
}

int process_add(const struct weft_name *name, const void *card, size_t card_size,
                const struct secret *secret, int *process)
{
    *process = process_find(name);
    if (*process >= 0)
        return 0;
    if (card_size > BOOT_CARD_LIMIT)
        return fail(WEFT_ERR_OTHER, "a process of another job sent a damaged address; check that "
                                    "both jobs use the same version of Weft");
    size_t count = (size_t)processes.count + 1;
    void *peers = reallocarray(processes.peers, count, sizeof(struct weft_peer *));
    if (peers)
        processes.peers = peers;
    void *others = reallocarray(foreigners, count - (size_t)boot_job.size, sizeof *foreigners);
    if (others)
        foreigners = others;
    void *copy = peers && others ? malloc(MAX(card_size, 1)) : NULL;
    if (!copy)
        return fail_no_memory("a process of another job");
    *process = processes.count++;
    processes.foreigners++;
    processes.peers[*process] = NULL;
    foreigners[*process - boot_job.size] =
        (struct foreigner){*name, *secret, memcpy(copy, card, card_size), card_size};
    return 0;
}

int process_card(int process, uint8_t *card, size_t *size)
{
    const struct foreigner *foreigner = foreigner_of(process);
    if (!foreigner && process != boot_job.rank)
        return boot_fetch(process, card, size);
    *size = foreigner ? foreigner->card_size : own_card_size;
    memcpy(card, foreigner ? foreigner->card : own_card, *size);
    return 0;
}

static int find_rails(struct weft_peer *peer)
{
    uint8_t card[BOOT_CARD_LIMIT];
    size_t size;
    struct weft_name name = process_name(peer->process);
    TRY(process_card(peer->process, card, &size));
    TRY(transports_reach(peer, &name, card, size, peer->rails, &peer->rail_count));
    if (peer->rail_count == 0)
        return fail(WEFT_ERR_OTHER,
                    "no transport in use reaches %s; unset WEFT_TRANSPORTS, or run `weft info` on "
                    "both hosts to see why each is unusable",
                    process_label(peer->process));
    return 0;
}

static void connect_rail(struct weft_endpoint *rail)
{
    if (rail->transport->connect)
        rail->transport->connect(rail);
    if (parameters.verbose)
        log_line("reaches %s through %s%s%s", process_label(rail->peer->process),
                 rail->transport->name, rail->description ? ", " : "",
                 rail->description ? rail->description : "");
}

int peer_contact(int process, struct weft_peer **result)
{
    struct weft_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return fail_no_memory("a peer");
    peer->process = process;
    peer->credit = parameters.eager_budget;
    list_init(&peer->backlog);
    list_init(&peer->streams);
    list_init(&peer->early);
    int error = find_rails(peer);
    if (error && fate_of(process) != FATE_ALIVE) {
        *result = processes.peers[process] = peer;
        peer_cut_off(peer);
        upcalls->peer_failed(peer, "it has ended");
        return 0;
    }
    if (error) {
        free(peer);
        return error;
    }
    *result = processes.peers[process] = peer;
    for (int rail = 0; rail < peer->rail_count; rail++)
        connect_rail(peer->rails[rail]);
    return 0;
}

static enum weft_result refuse(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                               struct weft_frame *frame)
{
    (void)endpoint, (void)header_size, (void)size, (void)frame;
    return WEFT_AGAIN;
}

static void ignore(struct weft_endpoint *endpoint)
{
    (void)endpoint;
}

void peer_cut_off(struct weft_peer *peer)
{
    static const struct weft_transport nowhere = {
        .name = "none", .disconnect = ignore, .reserve = refuse, .wake = ignore};
    static struct weft_endpoint dead_end = {.transport = &nowhere, .frame_limit = KIB};
    for (int rail = 0; rail < peer->rail_count; rail++)
        peer->rails[rail]->transport->disconnect(peer->rails[rail]);
    peer->rails[0] = &dead_end;
    peer->rail_count = 1;
}

struct weft_peer *peer_get_or_abort(int process)
{
    struct weft_peer *peer;
    int error = peer_get(process, &peer);
    if (error) {
        char detail[ERROR_DETAIL_SIZE];
        error_detail(error, detail);
        log_line("cannot answer %s: %s", process_label(process), detail);
        boot_abort(1);
    }
    return peer;
}

static struct weft_peer *peer_named(const struct weft_name *name)
{
    int process = process_find(name);
    struct weft_peer *peer = process < 0 ? NULL : peer_get_or_abort(process);
    return peer && !peer->error ? peer : NULL;
}

static bool prove(const struct weft_name *other, const void *text, size_t size,
                  uint8_t proof[WEFT_PROOF_SIZE])
{
    int process = process_find(other);
    if (process >= 0)
        memcpy(proof, proof_make(process_secret(process), text, size).bytes, WEFT_PROOF_SIZE);
    return process >= 0;
}

int processes_start(struct weft_host *host)
{
    upcalls = host;
    host->peer_named = peer_named;
    host->prove = prove;
    processes.peers = calloc((size_t)boot_job.size, sizeof(struct weft_peer *));
    if (!processes.peers)
        return fail_no_memory("the table of peers");
    processes.count = boot_job.size;
    return 0;
}

int processes_publish(bool with_job)
{
    TRY(transports_write_card(own_card, sizeof own_card, &own_card_size));
    return boot_publish(own_card, own_card_size, with_job);
}

void processes_stop(void)
{
    for (int process = 0; process < processes.count; process++) {
        if (processes.peers[process])
            peer_cut_off(processes.peers[process]);
        free(processes.peers[process]);
        if (foreigner_of(process))
            free(foreigner_of(process)->card);
    }
    free(processes.peers);
    free(foreigners);
    processes = (struct process_table){0};
    foreigners = NULL;
}
