/* Broadcasts on a board: short ones through the root's slot, and long ones through the stream. */
#include "base/copy.h"
#include "coll/shm/select.h"

/* Readers start while the root still writes, so even a fairly short broadcast has several pieces.
 */
static int64_t piece_size(const struct board *board, int64_t size)
{
    enum { PIECES = 8, SHORTEST_PIECE = 16 * KIB };
    return size <= board->capacity
               ? size
               : MIN(MAX(size / PIECES & -CACHE_LINE, SHORTEST_PIECE), board->stream_piece);
}

static char *piece_at(const struct board *board, int root, uint32_t round, int64_t size)
{
    return size <= board->capacity ? board_data(board, root, round, size)
                                   : board_stream(board, round);
}

static int as_root(struct board *board, struct span data, struct claim claim)
{
    int64_t size = span_bytes(data), piece = piece_size(board, size);
    const void *buffer = (void *)data.address;
    bool streams = size > board->capacity;
    for (int64_t done = 0; done < size; done += piece) {
        TRY(board_reserve(board, streams ? 0 : size));
        char *place = piece_at(board, board->rank, board->round + 1, size);
        if (streams && size - done >= LARGE_CAPACITY && data.type->contiguous)
            copy_adaptively(&board->stores, STAGING_PERCENT, place,
                            datatype_start(data.type, buffer) + done, MIN(piece, size - done));
        else
            datatype_pack(data.type, buffer, done, place, MIN(piece, size - done));
        board_post(board, claim, size);
    }
    return 0;
}

/* Takes as many rounds as the root does, even if their sizes differ. */
static int as_reader(struct board *board, struct span data, struct claim claim)
{
    int64_t room = span_bytes(data), size = room;
    for (int64_t done = 0; done < size; done += piece_size(board, size)) {
        TRY(board_reserve(board, 0));
        board_post(board, claim, room);
        TRY(board_await_one(board, claim.root));
        const struct notice *notice = board_notice(board, claim.root, board->round);
        if (!claims_are_equal(notice->claims, board->claims))
            TRY(board_disagreement(board, claim.root));
        size = notice->size;
        if (done < room)
            datatype_unpack(data.type, (void *)data.address, done,
                            piece_at(board, claim.root, board->round, size),
                            MIN(piece_size(board, size), MIN(size, room) - done));
    }
    return size == room ? 0 : board_disagreement(board, claim.root);
}

int shared_bcast(struct board *board, const struct collective *call)
{
    return board->rank == call->root ? as_root(board, call->receive.first, claim_of(call))
                                     : as_reader(board, call->receive.first, claim_of(call));
}
