/* A message is cut into as few pieces as its rail allows, which are all about alike. */
#include "check.h"
#include "p2p/am/active_message.h"

int main(void)
{
    for (int trial = 0; trial < 10000; trial++) {
        size_t limit = (size_t)random_between(256, 70000);
        size_t size = (size_t)random_between(1, 20 * (long)limit);
        size_t fewest = (size + limit - 1) / limit, pieces = 0;
        for (size_t left = size, piece; left > 0; left -= piece, pieces++) {
            piece = am_piece_size(left, limit);
            CHECK(piece > 0 && piece <= limit && piece <= left);
            CHECK(piece < size / fewest + 1 + CACHE_LINE);
        }
        CHECK_EQUAL(pieces, fewest);
    }
    return 0;
}
