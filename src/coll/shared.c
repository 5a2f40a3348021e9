#include "coll/shared.h"

/* Readers of a broadcast start while the root still writes, so short pieces pay. */
enum { BCAST_PIECE = 32 * KIB };

static void pack(struct span data, int64_t offset, char *packed, int64_t size)
{
    datatype_pack(data.type, (void *)data.address, offset, packed, size);
}

static void unpack(struct span data, int64_t offset, const char *packed, int64_t size)
{
    datatype_unpack(data.type, (void *)data.address, offset, packed, size);
}

static int bcast_as_root(struct board *board, struct span data, struct claim claim, int64_t piece)
{
    int64_t size = span_bytes(data);
    for (int64_t done = 0; done < size; done += piece) {
        char *slot;
        TRY(board_reserve(board, MIN(piece, size), &slot));
        pack(data, done, slot, MIN(piece, size - done));
        board_post(board, claim, size);
    }
    return 0;
}

/* Takes as many rounds as the root does, even if their sizes differ. */
static int bcast_as_reader(struct board *board, struct span data, struct claim claim, int64_t piece)
{
    int64_t room = span_bytes(data), size = room;
    for (int64_t done = 0; done < size; done += piece) {
        char *slot;
        TRY(board_reserve(board, 0, &slot));
        board_post(board, claim, room);
        TRY(board_await_one(board, claim.root));
        const struct notice *notice = board_notice(board, claim.root, board->round);
        if (!claims_are_equal(notice->claim, claim))
            return board_disagreement(board, claim.root);
        size = notice->size;
        if (done < room)
            unpack(data, done, board_data(board, claim.root, board->round, MIN(piece, size)),
                   MIN(piece, MIN(size, room) - done));
    }
    return size == room ? 0 : board_disagreement(board, claim.root);
}

static int bcast(struct board *board, const struct collective *call)
{
    int64_t piece = MIN(BCAST_PIECE, board->capacity);
    return board->rank == call->root
               ? bcast_as_root(board, call->receive.first, claim_of(call), piece)
               : bcast_as_reader(board, call->receive.first, claim_of(call), piece);
}

/* An alltoall or an allgather. A round carries the same piece of every block. */
struct exchange {
    struct board *board;
    const struct blocks *send, *receive;
    int places; /* blocks that a member posts */
    int64_t piece;
};

static int exchange_piece(const struct exchange *exchange, struct claim claim, int64_t done)
{
    struct board *board = exchange->board;
    int rank = board->rank, places = exchange->places;
    int64_t block_size = span_bytes(exchange->receive->first);
    int64_t size = MIN(exchange->piece, block_size - done);
    int64_t given = MIN(size, MAX(span_bytes(exchange->send->first) - done, 0));
    char *slot;
    TRY(board_reserve(board, places * size, &slot));
    for (int place = 0; place < places; place++)
        if (place != rank || places == 1)
            pack(block_at(exchange->send, place), done, slot + place * size, given);
    board_post(board, claim, block_size);

    struct span from = block_at(exchange->send, rank), to = block_at(exchange->receive, rank);
    datatype_copy(from.type, (void *)from.address, to.type, (void *)to.address, done, given);

    TRY(board_await_all(board, board->round));
    TRY(board_check_all(board, claim, block_size));
    int64_t own_place = places == 1 ? 0 : rank * size;
    for (int member = 0; member < board->size; member++)
        if (member != rank)
            unpack(block_at(exchange->receive, member), done,
                   board_data(board, member, board->round, places * size) + own_place, size);
    return 0;
}

static int exchange_blocks(struct board *board, const struct collective *call)
{
    bool gathers = call->kind == COLL_ALLGATHER;
    struct exchange exchange = {board, &call->send, &call->receive, gathers ? 1 : board->size, 0};
    exchange.piece = board->capacity / exchange.places;
    struct blocks own = {.first = block_at(&call->receive, board->rank), .repeated = true};
    if (span_is_in_place(call->send.first))
        exchange.send = gathers ? &own : &call->receive;

    int64_t size = span_bytes(call->receive.first), sent = span_bytes(exchange.send->first);
    for (int64_t done = 0; done < size; done += exchange.piece)
        TRY(exchange_piece(&exchange, claim_of(call), done));
    return sent > size ? collective_refuse_own_block(sent, size) : 0;
}

int shared_run(struct board *board, const struct collective *call)
{
    board_drain(board);
    if (call->kind == COLL_BCAST)
        return bcast(board, call);
    if (call->kind == COLL_ALLGATHER || call->kind == COLL_ALLTOALL)
        return exchange_blocks(board, call);
    struct reduction reduction = reduction_of(call);
    return reduction_is_short(reduction.size, board->size) ? reduction_run_short(board, &reduction)
                                                           : reduction_run_long(board, &reduction);
}
