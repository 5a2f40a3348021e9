/* Making and leaving boards. The memory is rank 0's, and goes back when the last member has left.
 */
#include "base/counter.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "coll/collective.h"
#include "coll/shm/segment.h"

#include <stdlib.h>
#include <sys/mman.h>

#define NO_TOKEN UINT64_MAX

struct board_header {
    _Alignas(struct notice) _Atomic int guests; /* members other than rank 0 that have not left */
    _Atomic int cpus[BOARD_RANK_LIMIT];
};

static struct list abandoned = LIST_EMPTY(abandoned); /* by rank 0, and perhaps not yet by others */
static int board_count;

static void destroy(struct board *board)
{
    if (board->header && board->rank == 0)
        board->transport->unshare(board->header, board->mapped, board->token);
    else if (board->header)
        munmap(board->header, board->mapped);
    board_count--;
    free(board);
}

static void destroy_abandoned(void)
{
    LIST_FOR_EACH_SAFE (link, &abandoned) {
        struct board *board = CONTAINER_OF(link, struct board, link);
        /* Acquire: the guests have finished reading. */
        if (atomic_load_explicit(&board->header->guests, memory_order_acquire) == 0) {
            list_remove(link);
            destroy(board);
        }
    }
}

void board_leave(struct board *board)
{
    board_add_to_digests(board);
    if (board->rank == 0) {
        list_append(&abandoned, &board->link);
    } else {
        atomic_fetch_sub_explicit(&board->header->guests, 1, memory_order_release);
        destroy(board);
    }
    destroy_abandoned();
}

static size_t slots_size(const struct board *board)
{
    return board->size * DATA_SLOTS * board->capacity;
}

static void measure(struct board *board, bool large)
{
    int64_t piece = large ? parameters.coll_shared_piece_size : 0;
    int others = board->size - 1;
    board->capacity = large ? LARGE_CAPACITY : SMALL_CAPACITY;
    board->stream_piece = piece / 4 & -CACHE_LINE;
    board->cell_size = piece / others & -CACHE_LINE;
    board->mapped = sizeof(struct board_header) +
                    board->size * NOTICE_SLOTS * sizeof(struct notice) + slots_size(board) +
                    NOTICE_SLOTS * board->stream_piece + board->size * others * board->cell_size;
}

static void lay_out(struct board *board)
{
    if (this_job.oversubscribed && board->size >= this_job.local_size)
        board->cpus = board->header->cpus;
    board->notices = (struct notice *)(board->header + 1);
    board->data = (char *)(board->notices + board->size * NOTICE_SLOTS);
    board->stream = board->data + slots_size(board);
    board->cells = board->stream + NOTICE_SLOTS * board->stream_piece;
}

static bool find_peers(struct board *board, const struct group *group)
{
    for (int member = 0; member < board->size; member++) {
        if (member == board->rank)
            continue;
        struct weft_peer *peer;
        if (peer_get(group_process(group, member), &peer) != 0 || peer->error ||
            !peer_shares_memory(peer))
            return false;
        board->peers[member] = peer;
        board->transport = peer->rails[0]->transport;
    }
    return board->transport != NULL;
}

/* A board without its memory, or NULL if this member cannot have one. */
static struct board *prepare(const struct comm *comm, bool large)
{
    destroy_abandoned();
    if (board_count >= parameters.coll_shared_limit)
        return NULL;
    struct board *board = calloc(1, sizeof *board + comm->size * sizeof(struct weft_peer *));
    if (!board)
        return NULL;
    board_count++;
    board->rank = comm->rank;
    board->size = comm->size;
    board->refusal = &comm->refusal;
    measure(board, large);
    list_init(&board->queue);
    if (find_peers(board, comm->group))
        return board;
    destroy(board);
    return NULL;
}

static uint64_t share(struct board *board)
{
    board->header = board->transport->share(board->mapped, &board->token);
    if (!board->header)
        return NO_TOKEN;
    atomic_store_explicit(&board->header->guests, board->size - 1, memory_order_relaxed);
    return board->token;
}

/* Does nothing at rank 0. That has sent the others a message, so they need not try twice. */
static void attach(struct board *board, uint64_t token)
{
    const struct weft_peer *owner = board->peers[0];
    void *memory;
    if (owner && !owner->error &&
        board->transport->attach(owner->rails[0], token, board->mapped, &memory) == WEFT_DONE)
        board->header = memory;
}

/* Every member sends every other a word. After that any of them can wake any other. */
static int tell_all(struct comm *comm, uint64_t word, uint64_t words[BOARD_RANK_LIMIT])
{
    int64_t ones[BOARD_RANK_LIMIT], places[BOARD_RANK_LIMIT];
    for (int member = 0; member < comm->size; member++) {
        ones[member] = 1;
        places[member] = member;
    }
    struct datatype *type = datatype_predefined(WEFT_UINT64_T);
    struct collective call = {
        .kind = COLL_ALLTOALLV,
        .send = {.first = span_of(&word, 1, type), .repeated = true},
        .receive = {.first = span_of(words, 0, type), .counts = ones, .displacements = places}};
    return collective_run(&call, comm);
}

static int agree(struct comm *comm, struct board *board, bool *all_have_it)
{
    uint64_t words[BOARD_RANK_LIMIT];
    TRY(tell_all(comm, board && comm->rank == 0 ? share(board) : NO_TOKEN, words));
    if (words[0] == NO_TOKEN)
        return 0;
    if (board)
        attach(board, words[0]);
    TRY(tell_all(comm, board && board->header, words));
    *all_have_it = true;
    for (int member = 0; member < comm->size; member++)
        *all_have_it &= words[member];
    return 0;
}

int board_create(struct comm *comm, bool large, struct board **made)
{
    struct board *board = prepare(comm, large);
    bool all_have_it = false;
    int error = agree(comm, board, &all_have_it);
    *made = NULL;
    if (board && all_have_it) {
        lay_out(board);
        counters.coll_shared_areas++;
        *made = board;
    } else if (board && board->header && error) {
        board_leave(board); /* others may have had no error */
    } else if (board) {
        destroy(board);
    }
    return error;
}
