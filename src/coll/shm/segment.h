/* A board is memory that all members of a communicator on one host map. A collective on it takes
 * one or more rounds. In each, every member posts one notice, perhaps with data, and reads those
 * that it needs.
 *
 * A member posts a round only when it has finished reading all earlier ones. So its slots, which it
 * uses in turn, are free again once all others have posted a later round.
 *
 * A large board has two more areas, for long data. The stream has a piece for each notice slot,
 * which a broadcast's root fills. And each pair of members has two cells, one in the hands of each,
 * which they swap after a round that both have awaited. A member thus writes to the lines that it
 * has just read, which saves taking them from another CPU's cache. */
#pragma once

#include "base/autotuner.h"
#include "objects/comm.h"
#include "p2p/peer.h"
#include "progress/progress.h"

#include <string.h>

enum {
    BOARD_RANK_LIMIT = 128,
    NOTICE_SLOTS = 16,
    DATA_SLOTS = 4,
    NOTICE_DATA = 48,     /* bytes that fit in the notice's own cache line */
    SMALL_CAPACITY = KIB, /* bytes in a data slot of a small board */
    LARGE_CAPACITY = 8 * KIB,
};

/* What a member believes that the collective is. */
struct claim {
    uint16_t kind : 4, op : 5, root : 7;
};

/* A root reads no notice, so in some rounds a difference goes unseen. In the next one that the
 * members agree on, each is compared with some other, which is why a notice has both claims. */
struct claims {
    _Alignas(uint32_t) struct claim now;
    struct claim before;
};

struct notice {
    /* Two lines apart, as CPUs fetch lines in pairs. */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t round;
    struct claims claims;
    int64_t size; /* of the whole collective's data, or of one block; see notice_size */
    char data[NOTICE_DATA];
};

enum { NOTICE_FORMAT_SHIFT = 56 };

/* A reduction's notice has the format of its numbers above the size, so one test compares both. */
static inline int64_t notice_size(int64_t bytes, uint32_t format)
{
    return bytes | (int64_t)format << NOTICE_FORMAT_SHIFT;
}

struct board {
    struct list link; /* among the abandoned; first, so that leak checkers see them as held */
    int rank, size;
    uint32_t round;       /* the latest that this member has posted */
    uint32_t all_posted;  /* a round that all are known to have posted */
    struct claims claims; /* of this member's latest notice */
    int late_error;       /* about the round before, for when this collective has done its work */
    struct notice *notices;
    char *data;
    int64_t capacity; /* bytes in one data slot */
    char *stream, *cells;
    int64_t stream_piece, cell_size; /* 0 on a small board */
    bool cells_swapped;
    /* Where each member last waited. NULL unless all ranks of a crowded host are members. */
    _Atomic int *cpus;
    struct autotuner stores; /* into the stream */
    struct list queue;       /* nonblocking collectives, which take their rounds in order */
    struct task task;
    const int *refusal;      /* the communicator's */
    uint32_t disputed_round; /* the latest for which this member has made an error */
    bool is_in_digests;

    /* Kept by board_setup.c. */
    const struct weft_transport *transport;
    struct board_header *header;
    size_t mapped;
    uint64_t token;

    struct weft_peer *peers[]; /* by rank; NULL for this member */
};

/* Collective. Gives all members a board, or all NULL if one of them cannot have it. */
int board_create(struct comm *comm, bool large, struct board **board);

bool board_is_drained(void *board);
void describe_board_draining(void *board, struct wait_reason *reason);

/* Waits for the nonblocking collectives. */
static inline void board_drain(struct board *board)
{
    if (UNLIKELY(!list_is_empty(&board->queue)))
        progress_wait(board_is_drained, describe_board_draining, board);
}

/* After its last use: lets coll/mismatch/digest.h compare the last round with the neighbours'. */
void board_add_to_digests(struct board *board);

/* Others may go on reading. The queue must be empty. */
void board_leave(struct board *board);

static inline bool round_reached(uint32_t round, uint32_t goal)
{
    return (int32_t)(round - goal) >= 0;
}

static inline struct notice *board_notice(const struct board *board, int member, uint32_t round)
{
    return &board->notices[member * NOTICE_SLOTS + round % NOTICE_SLOTS];
}

/* Where a member has the `size` bytes of a round. */
static inline char *board_data(const struct board *board, int member, uint32_t round, int64_t size)
{
    if (size <= NOTICE_DATA)
        return board_notice(board, member, round)->data;
    return board->data + (member * DATA_SLOTS + round % DATA_SLOTS) * board->capacity;
}

static inline char *board_stream(const struct board *board, uint32_t round)
{
    return board->stream + round % NOTICE_SLOTS * board->stream_piece;
}

/* The cell that this member holds, of the two that it shares with another. */
static inline char *board_cell(const struct board *board, int other)
{
    int row = board->cells_swapped ? other : board->rank, column = board->rank + other - row;
    return board->cells + (row * (board->size - 1) + column - (column > row)) * board->cell_size;
}

static inline void board_swap_cells(struct board *board)
{
    board->cells_swapped = !board->cells_swapped;
}

static inline bool board_has_posted(const struct board *board, int member, uint32_t round)
{
    /* Acquire: the member's data is written, and its reading of earlier rounds is over. */
    return round_reached(
        atomic_load_explicit(&board_notice(board, member, round)->round, memory_order_acquire),
        round);
}

/* The round that all must have posted before this member writes `size` bytes for its next. If it
 * has to look, it asks for more than it needs, so that it need not look again at once. */
static inline uint32_t board_room_round(const struct board *board, int64_t size)
{
    uint32_t slots = size <= NOTICE_DATA ? NOTICE_SLOTS : DATA_SLOTS;
    bool is_free = round_reached(board->all_posted, board->round + 2 - slots);
    return is_free ? board->all_posted : board->round + 1 - slots / 2;
}

static inline void board_post(struct board *board, struct claim claim, int64_t size)
{
    struct notice *notice = board_notice(board, board->rank, ++board->round);
    notice->claims = board->claims = (struct claims){claim, board->claims.now};
    notice->size = size;
    atomic_store_explicit(&notice->round, board->round, memory_order_release);
    for (int member = 0; member < board->size; member++)
        if (member != board->rank)
            peer_wake(board->peers[member]);
}

static inline void board_note_all_posted(struct board *board, uint32_t round)
{
    board->all_posted = round;
    /* Taking the next notice's line from its readers overlaps with what runs until it is posted. */
    prefetch_to_write(board_notice(board, board->rank, board->round + 1));
}

/* A wait for the members from `next` up to `end` to post a round. */
struct board_wait {
    struct board *board;
    uint32_t round;
    int next, end;
    int error; /* of a member that has failed and will never post it */
};

static inline struct board_wait board_wait_for_all(struct board *board, uint32_t round)
{
    return (struct board_wait){.board = board, .round = round, .end = board->size};
}

/* A progress_condition. */
bool board_wait_is_over(void *wait);
void describe_board_wait(void *wait, struct wait_reason *reason);

int board_await_all(struct board *board, uint32_t round);

/* For the round that this member has just posted. */
int board_await_one(struct board *board, int member);

/* Waits until the next round, with `size` bytes in its slot, may be written. */
static inline int board_reserve(struct board *board, int64_t size)
{
    uint32_t needed = board_room_round(board, size);
    return LIKELY(needed == board->all_posted) ? 0 : board_await_all(board, needed);
}

/* The error for a notice of the latest round that differs from this member's own. If only the
 * round before differs, that becomes the late error, and the result is 0. */
COLD int board_disagreement(struct board *board, int member);

/* Takes the result of a blocking collective, and gives that of the call. */
static inline int board_conclude(struct board *board, int error)
{
    if (LIKELY(!board->late_error) || error)
        return error;
    error = board->late_error;
    board->late_error = 0;
    return error;
}

/* After the last collective: the error for a disagreement that no call has returned. */
int board_audit(struct board *board);

static inline bool claims_are_equal(struct claims one, struct claims other)
{
    return memcmp(&one, &other, sizeof one) == 0;
}

/* Compares the notices of the latest round, which all have posted, with this member's. */
static inline int board_check_all(struct board *board, int64_t size)
{
    for (int member = 0; member < board->size; member++) {
        const struct notice *notice = board_notice(board, member, board->round);
        if (member != board->rank &&
            UNLIKELY(!claims_are_equal(notice->claims, board->claims) || notice->size != size))
            TRY(board_disagreement(board, member));
    }
    return 0;
}
