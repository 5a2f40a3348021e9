/* Alltoalls and allgathers on a board: short ones through the slots, and long ones through the
 * cells, with the same piece of every block in each round. */
#include "coll/shm/select.h"

struct exchange {
    struct board *board;
    const struct blocks *send, *receive;
    struct claim claim;
    int64_t block_size;
    int64_t done, size; /* this round's piece */
    int64_t given;      /* the part of it that the send arguments describe */
};

static inline void pack(const struct exchange *exchange, int member, char *packed)
{
    struct span block = block_at(exchange->send, member);
    datatype_pack(block.type, (void *)block.address, exchange->done, packed, exchange->given);
}

static inline void unpack(const struct exchange *exchange, int member, const char *packed)
{
    struct span block = block_at(exchange->receive, member);
    datatype_unpack(block.type, (void *)block.address, exchange->done, packed, exchange->size);
}

/* The member's own block is copied while the notices travel. */
static int meet(const struct exchange *exchange)
{
    struct board *board = exchange->board;
    board_post(board, exchange->claim, exchange->block_size);
    struct span from = block_at(exchange->send, board->rank);
    struct span to = block_at(exchange->receive, board->rank);
    datatype_copy(from.type, (void *)from.address, to.type, (void *)to.address, exchange->done,
                  exchange->given);
    TRY(board_await_all(board, board->round));
    return board_check_all(board, exchange->block_size);
}

static int through_slots(const struct exchange *exchange, int places)
{
    struct board *board = exchange->board;
    int64_t size = exchange->size, own_place = places == 1 ? 0 : board->rank * size;
    TRY(board_reserve(board, places * size));
    char *slot = board_data(board, board->rank, board->round + 1, places * size);
    for (int place = 0; place < places; place++)
        pack(exchange, place, slot + place * size);
    TRY(meet(exchange));
    for (int member = 0; member < board->size; member++)
        if (member != board->rank)
            unpack(exchange, member,
                   board_data(board, member, board->round, places * size) + own_place);
    return 0;
}

static int through_cells(const struct exchange *exchange)
{
    struct board *board = exchange->board;
    TRY(board_reserve(board, 0));
    for (int member = 0; member < board->size; member++)
        if (member != board->rank)
            pack(exchange, member, board_cell(board, member));
    TRY(meet(exchange));
    board_swap_cells(board);
    for (int member = 0; member < board->size; member++)
        if (member != board->rank)
            unpack(exchange, member, board_cell(board, member));
    return 0;
}

int shared_exchange(struct board *board, const struct collective *call)
{
    bool gathers = call->kind == COLL_ALLGATHER;
    int64_t size = span_bytes(call->receive.first);
    struct exchange exchange = {board, &call->send, &call->receive, claim_of(call),
                                .block_size = size};
    struct blocks own = {.first = block_at(&call->receive, board->rank), .repeated = true};
    if (span_is_in_place(call->send.first))
        exchange.send = gathers ? &own : &call->receive;

    int64_t sent = span_bytes(exchange.send->first);
    bool is_short = gathers ? size <= board->capacity : size * board->size <= SMALL_CAPACITY;
    for (; exchange.done < size; exchange.done += exchange.size) {
        exchange.size = is_short ? size : MIN(board->cell_size, size - exchange.done);
        exchange.given = MIN(exchange.size, MAX(sent - exchange.done, 0));
        TRY(is_short ? through_slots(&exchange, gathers ? 1 : board->size)
                     : through_cells(&exchange));
    }
    return sent > size ? collective_refuse_own_block(sent, size) : 0;
}
