#include "p2p/peer.h"

#include "base/log.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/liveness.h"
#include "transport/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct process_table processes;
static const struct weft_host *upcalls;
static uint8_t own_card[PUBLISHED_ADDRESS_LIMIT];
static size_t own_card_size;

struct weft_name process_name(int process)
{
    const struct remote_process *remote = remote_process_of(process);
    return remote ? remote->name : (struct weft_name){this_job.id, (uint64_t)process};
}

const struct secret *process_secret(int process)
{
    const struct remote_process *remote = remote_process_of(process);
    return remote ? &remote->secret : &this_job.secret;
}

const char *process_label(int process)
{
    static char label[64];
    struct weft_name name = process_name(process);
    if (remote_process_of(process))
        snprintf(label, sizeof label, "rank %" PRIu64 " of job %" PRIx64, name.rank, name.job);
    else
        snprintf(label, sizeof label, "rank %d", process);
    return label;
}

int process_find(const struct weft_name *name)
{
    if (name->job == this_job.id)
        return name->rank < (uint64_t)this_job.size ? (int)name->rank : -1;
    for (int process = this_job.size; process < processes.count; process++)
        if (remote_process_of(process)->card &&
            memcmp(&remote_process_of(process)->name, name, sizeof *name) == 0)
            return process;
    return -1;
}

static bool find_free_number(int *process)
{
    bool has_gaps = processes.remote_count < processes.count - this_job.size;
    for (*process = this_job.size; has_gaps; ++*process)
        if (!remote_process_of(*process)->card)
            return true;
    size_t count = (size_t)processes.count + 1;
    void *peers = reallocarray(processes.peers, count, sizeof(struct weft_peer *));
    if (peers)
        processes.peers = peers;
    void *others =
        reallocarray(processes.others, count - this_job.size, sizeof(struct remote_process));
    if (others)
        processes.others = others;
    if (!peers || !others)
        return false;
    *process = processes.count++;
    return true;
}

int process_add(const struct weft_name *name, const void *card, size_t card_size,
                const struct secret *secret, int *process)
{
    *process = process_find(name);
    if (*process >= 0)
        return 0;
    if (card_size > PUBLISHED_ADDRESS_LIMIT)
        return fail(WEFT_ERR_OTHER, "a process of another job sent a damaged address; check that "
                                    "both jobs use the same version of Weft");
    void *copy = malloc(MAX(card_size, 1));
    if (!copy || !find_free_number(process)) {
        free(copy);
        return fail_no_memory("a process of another job");
    }
    processes.remote_count++;
    processes.peers[*process] = NULL;
    *remote_process_of(*process) = (struct remote_process){.name = *name,
                                                           .secret = *secret,
                                                           .card = memcpy(copy, card, card_size),
                                                           .card_size = card_size};
    return 0;
}

void process_forget(int process)
{
    struct remote_process *remote = remote_process_of(process);
    free(remote->card);
    free(remote->retired);
    *remote = (struct remote_process){0};
    processes.remote_count--;
    while (processes.count > this_job.size && !remote_process_of(processes.count - 1)->card)
        processes.count--;
}

bool process_is_disconnected(int process)
{
    return remote_process_of(process) && remote_process_of(process)->disconnected;
}

int process_address(int process, uint8_t *card, size_t *size)
{
    const struct remote_process *remote = remote_process_of(process);
    if (!remote && process != this_job.rank)
        return bootstrap_fetch(process, card, size);
    *size = remote ? remote->card_size : own_card_size;
    memcpy(card, remote ? remote->card : own_card, *size);
    return 0;
}

static int find_rails(struct weft_peer *peer)
{
    uint8_t card[PUBLISHED_ADDRESS_LIMIT];
    size_t size;
    struct weft_name name = process_name(peer->process);
    TRY(process_address(peer->process, card, &size));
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
    if (process_is_disconnected(process))
        return fail(WEFT_ERR_OTHER,
                    "%s is disconnected from this process; connect to it again first",
                    process_label(process));
    struct weft_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return fail_no_memory("a peer");
    peer->process = process;
    peer->credit = parameters.eager_budget;
    list_init(&peer->backlog);
    list_init(&peer->streams);
    list_init(&peer->early);
    int error = find_rails(peer);
    if (error && liveness_of(process) != LIVENESS_ALIVE) {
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
        bootstrap_abort(1);
    }
    return peer;
}

static int find_connected(const struct weft_name *name)
{
    int process = process_find(name);
    return process_is_disconnected(process) ? -1 : process;
}

static struct weft_peer *peer_named(const struct weft_name *name)
{
    int process = find_connected(name);
    struct weft_peer *peer = process < 0 ? NULL : peer_get_or_abort(process);
    return peer && !peer->error ? peer : NULL;
}

static bool prove(const struct weft_name *other, const void *text, size_t size,
                  uint8_t proof[WEFT_PROOF_SIZE])
{
    int process = find_connected(other);
    if (process >= 0)
        memcpy(proof, mac_compute(process_secret(process), text, size).bytes, WEFT_PROOF_SIZE);
    return process >= 0;
}

int processes_start(struct weft_host *host)
{
    upcalls = host;
    host->peer_named = peer_named;
    host->prove = prove;
    processes.peers = calloc((size_t)this_job.size, sizeof(struct weft_peer *));
    if (!processes.peers)
        return fail_no_memory("the table of peers");
    processes.count = this_job.size;
    return 0;
}

int processes_publish(bool with_job)
{
    TRY(transports_write_address(own_card, sizeof own_card, &own_card_size));
    (void)with_job;
    return bootstrap_publish(own_card, own_card_size);
}

void processes_stop(void)
{
    for (int process = 0; process < processes.count; process++) {
        if (processes.peers[process])
            peer_cut_off(processes.peers[process]);
        free(processes.peers[process]);
        if (remote_process_of(process)) {
            free(remote_process_of(process)->card);
            free(remote_process_of(process)->retired);
        }
    }
    free(processes.peers);
    free(processes.others);
    processes = (struct process_table){0};
}
