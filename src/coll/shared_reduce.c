#include "coll/shared_reduce.h"

#include "base/copy.h"
#include "coll/team.h"

/* Subtrees' results are made in strips that stay in the nearest cache. Each level of the tree
 * needs at most two. */
enum { STRIP = 4 * KIB, LEVELS = 7 };
_Static_assert(BOARD_RANK_LIMIT <= 1 << LEVELS, "the tree has too few strips");
static _Alignas(CACHE_LINE) char strips[2 * LEVELS][STRIP];

/* The same `count` elements from every member. */
struct operands {
    const struct reduction *reduction;
    const char *own, *first;
    int64_t spacing, count;
    int rank;
};

static inline struct operands operands_on(const struct board *board,
                                          const struct reduction *reduction, int64_t posted_size)
{
    const char *first = board_data(board, 0, board->round, posted_size);
    return (struct operands){.reduction = reduction,
                             .first = first,
                             .spacing = board_data(board, 1, board->round, posted_size) - first,
                             .rank = board->rank};
}

static inline const char *operand_of(const struct operands *operands, int member)
{
    return member == operands->rank ? operands->own : operands->first + member * operands->spacing;
}

/* The fixed tree over two or more members. Strips from `strip` on are free. */
static const char *fold(const struct operands *operands, int first, int count, char *result,
                        int strip)
{
    int half = highest_bit(count - 1), rest = count - half;
    const char *left = half == 1 ? operand_of(operands, first)
                                 : fold(operands, first, half, strips[strip], strip + 1);
    const char *right = rest == 1
                            ? operand_of(operands, first + half)
                            : fold(operands, first + half, rest, strips[strip + 1], strip + 2);
    /* A predefined op cannot fail. */
    (void)op_apply(operands->reduction->op, operands->reduction->basic, left, right, result,
                   operands->count);
    return result;
}

/* `copy` may be NULL. */
static inline void fold_in_strips(struct operands *operands, int members, int64_t size,
                                  char *result, char *copy)
{
    for (int64_t done = 0; done < size; done += STRIP) {
        int64_t strip = MIN(STRIP, size - done);
        operands->count = strip >> __builtin_ctzll(operands->reduction->basic->size);
        fold(operands, 0, members, result + done, 0);
        if (copy)
            memcpy(copy + done, result + done, strip);
        operands->own += strip;
        operands->first += strip;
    }
}

void reduction_post(struct board *board, const struct reduction *reduction)
{
    copy_bytes(board_data(board, board->rank, board->round + 1, reduction->size), reduction->input,
               reduction->size);
    board_post(board, reduction->claim, reduction->size);
}

int reduction_finish(const struct board *board, const struct reduction *reduction)
{
    TRY(board_check_all(board, reduction->claim, reduction->size));
    struct operands operands = operands_on(board, reduction, reduction->size);
    operands.own = reduction->input;
    fold_in_strips(&operands, board->size, reduction->size, reduction->output, NULL);
    return 0;
}

/* A long reduction goes in chunks, of which each member reduces one part. A member's slot has a
 * place for each part: its operands for the others, and in its own place the previous result. */
struct chunks {
    struct board *board;
    const struct reduction *reduction;
    int64_t part;
};

static int64_t part_start(const struct chunks *chunks, int64_t chunk, int member)
{
    return MIN((chunk * chunks->board->size + member) * chunks->part, chunks->reduction->size);
}

static int64_t part_size(const struct chunks *chunks, int64_t chunk, int member)
{
    return part_start(chunks, chunk, member + 1) - part_start(chunks, chunk, member);
}

static void offer_operands(const struct chunks *chunks, int64_t chunk, char *slot)
{
    for (int member = 0; member < chunks->board->size; member++)
        if (member != chunks->board->rank)
            memcpy(slot + member * chunks->part,
                   chunks->reduction->input + part_start(chunks, chunk, member),
                   part_size(chunks, chunk, member));
}

static void reduce_own_part(const struct chunks *chunks, int64_t chunk, char *slot)
{
    const struct board *board = chunks->board;
    int64_t start = part_start(chunks, chunk, board->rank), place = board->rank * chunks->part;
    struct operands operands = operands_on(board, chunks->reduction, board->capacity);
    operands.first += place;
    operands.own = chunks->reduction->input + start;
    fold_in_strips(&operands, board->size, part_size(chunks, chunk, board->rank),
                   chunks->reduction->output + start, slot + place);
}

static void fetch_results(const struct chunks *chunks, int64_t chunk)
{
    const struct board *board = chunks->board;
    for (int member = 0; member < board->size; member++)
        if (member != board->rank)
            memcpy(chunks->reduction->output + part_start(chunks, chunk, member),
                   board_data(board, member, board->round, board->capacity) + member * chunks->part,
                   part_size(chunks, chunk, member));
}

int reduction_run_long(struct board *board, const struct reduction *reduction)
{
    int64_t fair = (int64_t)round_up((reduction->size + board->size - 1) / board->size, CACHE_LINE);
    struct chunks chunks = {board, reduction,
                            MIN(fair, board->capacity / board->size / CACHE_LINE * CACHE_LINE)};
    for (int64_t chunk = 0; chunk == 0 || part_size(&chunks, chunk - 1, 0) > 0; chunk++) {
        char *slot;
        TRY(board_reserve(board, board->capacity, &slot));
        if (chunk > 0)
            reduce_own_part(&chunks, chunk - 1, slot);
        offer_operands(&chunks, chunk, slot);
        board_post(board, reduction->claim, reduction->size);
        TRY(board_await_all(board, board->round));
        TRY(board_check_all(board, reduction->claim, reduction->size));
        if (chunk > 0)
            fetch_results(&chunks, chunk - 1);
    }
    return 0;
}

int reduction_run_short(struct board *board, const struct reduction *reduction)
{
    char *slot;
    TRY(board_reserve(board, reduction->size, &slot));
    reduction_post(board, reduction);
    if (reduction->claim.kind == COLL_REDUCE && reduction->claim.root != board->rank)
        return 0;
    TRY(board_await_all(board, board->round));
    return reduction_finish(board, reduction);
}
