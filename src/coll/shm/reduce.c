#include "coll/shm/reduce.h"

#include "base/copy.h"
#include "coll/team.h"

/* Subtrees' results are made in strips that stay in the nearest cache. Each level of the tree needs
 * at most two. The lane's lock guards them, as predefined ops never let go of it. */
enum { STRIP = 4 * KIB, LEVELS = 7 };
_Static_assert(BOARD_RANK_LIMIT <= 1 << LEVELS, "the tree has too few strips");
static _Alignas(CACHE_LINE) char strips[2 * LEVELS][STRIP];

/* The same strip of every member's data. */
struct operands {
    const struct reduction *reduction;
    int64_t offset, size;
    const char *starts[BOARD_RANK_LIMIT];
};

/* The fixed tree over two or more members. Strips from `strip` on are free. */
static const char *fold(const struct operands *operands, int first, int count, char *result,
                        int strip)
{
    int half = highest_bit(count - 1), rest = count - half;
    const char *left = half == 1 ? operands->starts[first] + operands->offset
                                 : fold(operands, first, half, strips[strip], strip + 1);
    const char *right = rest == 1
                            ? operands->starts[first + half] + operands->offset
                            : fold(operands, first + half, rest, strips[strip + 1], strip + 2);
    struct datatype *basic = operands->reduction->basic;
    /* A predefined op cannot fail. */
    (void)op_apply(operands->reduction->op, basic, left, right, result,
                   operands->size >> __builtin_ctzll(basic->size));
    return result;
}

static inline void fold_strip(struct operands *operands, int members, int64_t offset, int64_t end,
                              char *result)
{
    operands->offset = offset;
    operands->size = MIN(STRIP, end - offset);
    fold(operands, 0, members, result, 0);
}

void reduction_post(struct board *board, const struct reduction *reduction)
{
    copy_bytes(board_data(board, board->rank, board->round + 1, reduction->size), reduction->input,
               reduction->size);
    board_post(board, reduction->claim, reduction->noticed_size);
}

int reduction_finish(struct board *board, const struct reduction *reduction)
{
    TRY(board_check_all(board, reduction->noticed_size));
    if (reduction->size == 0)
        return 0;
    struct operands operands;
    operands.reduction = reduction;
    for (int member = 0; member < board->size; member++)
        operands.starts[member] = board_data(board, member, board->round, reduction->size);
    operands.starts[board->rank] = reduction->input;
    for (int64_t done = 0; done < reduction->size; done += STRIP)
        fold_strip(&operands, board->size, done, reduction->size, reduction->output + done);
    return 0;
}

static bool gets_result(const struct reduction *reduction, int member)
{
    return reduction->claim.kind != COLL_REDUCE || reduction->claim.root == member;
}

int reduction_run_short(struct board *board, const struct reduction *reduction)
{
    TRY(board_reserve(board, reduction->size));
    reduction_post(board, reduction);
    if (!gets_result(reduction, board->rank))
        return 0;
    TRY(board_await_all(board, board->round));
    return reduction_finish(board, reduction);
}

/* A long reduction goes in chunks, of which each member reduces one part. The cells carry the
 * operands to it, and the result back. */
struct chunk {
    struct board *board;
    const struct reduction *reduction;
    int64_t start, part;
};

static int64_t part_start(const struct chunk *chunk, int member)
{
    return MIN(chunk->start + member * chunk->part, chunk->reduction->size);
}

static int64_t part_size(const struct chunk *chunk, int member)
{
    return part_start(chunk, member + 1) - part_start(chunk, member);
}

static int trade_cells(struct board *board, const struct reduction *reduction)
{
    TRY(board_reserve(board, 0));
    board_post(board, reduction->claim, reduction->noticed_size);
    TRY(board_await_all(board, board->round));
    TRY(board_check_all(board, reduction->noticed_size));
    board_swap_cells(board);
    return 0;
}

static void reduce_own_part(const struct chunk *chunk)
{
    const struct board *board = chunk->board;
    const struct reduction *reduction = chunk->reduction;
    int rank = board->rank;
    int64_t start = part_start(chunk, rank), size = part_size(chunk, rank);
    struct operands operands = {.reduction = reduction};
    for (int member = 0; member < board->size; member++)
        operands.starts[member] =
            member == rank ? reduction->input + start : board_cell(board, member);

    for (int64_t done = 0; done < size; done += STRIP) {
        char *result = gets_result(reduction, rank)
                           ? reduction->output + start + done
                           : board_cell(board, reduction->claim.root) + done;
        fold_strip(&operands, board->size, done, size, result);
        for (int member = 0; reduction->claim.kind == COLL_ALLREDUCE && member < board->size;
             member++)
            if (member != rank)
                copy_bytes(board_cell(board, member) + done, result, operands.size);
    }
}

static int reduce_chunk(const struct chunk *chunk)
{
    struct board *board = chunk->board;
    const struct reduction *reduction = chunk->reduction;
    for (int member = 0; member < board->size; member++)
        if (member != board->rank)
            copy_bytes(board_cell(board, member), reduction->input + part_start(chunk, member),
                       part_size(chunk, member));
    TRY(trade_cells(board, reduction));
    reduce_own_part(chunk);
    TRY(trade_cells(board, reduction));
    for (int member = 0; gets_result(reduction, board->rank) && member < board->size; member++)
        if (member != board->rank)
            copy_bytes(reduction->output + part_start(chunk, member), board_cell(board, member),
                       part_size(chunk, member));
    return 0;
}

int reduction_run_long(struct board *board, const struct reduction *reduction)
{
    struct chunk chunk = {.board = board, .reduction = reduction};
    for (; chunk.start < reduction->size; chunk.start += board->size * chunk.part) {
        int64_t share = (reduction->size - chunk.start + board->size - 1) / board->size;
        chunk.part = MIN((int64_t)round_up(share, CACHE_LINE), board->cell_size);
        TRY(reduce_chunk(&chunk));
    }
    return 0;
}
