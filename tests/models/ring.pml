/* The single-writer ring of src/transport/shm/ring.[ch], with two cells, for two and a half laps.
 * No cell is read before it is written or written before it is read, and each frame comes once.
 * mistake 1: the lap number is stored without release
 * mistake 2: the lap number is loaded without acquire
 * mistake 3: `consumed` is stored without release
 * mistake 4: `consumed` is loaded without acquire
 * mistake 5: every lap has the same number */

#define THREADS 2
#define SENDER 0
#define RECEIVER 1

#define CELLS 2
#define FRAMES 5
#define PLACES 5
#define BYTES(position) (position % CELLS)
#define LAP(position) (CELLS + position % CELLS)
#define CONSUMED 4

#include "memory.pml"

#define lap_at(position) (mistake == 5 -> 1 : position / CELLS + 1)

byte cells[CELLS];

proctype sender() {
    byte produced, room_until, consumed;
    do
    :: produced < FRAMES && produced == room_until -> /* find_room */
        load(SENDER, CONSUMED, consumed, UNLESS(4, ACQUIRE));
        room_until = consumed + CELLS
    :: produced < FRAMES && produced != room_until -> /* ring_publish */
        touch(SENDER, BYTES(produced));
        cells[produced % CELLS] = produced;
        store(SENDER, LAP(produced), lap_at(produced), UNLESS(1, RELEASE));
        produced++
    :: else -> break
    od
}

proctype receiver() {
    byte consumed, lap;
    do
    :: consumed < FRAMES -> /* next_frame */
        load(RECEIVER, LAP(consumed), lap, UNLESS(2, ACQUIRE));
        if
        :: lap == lap_at(consumed) -> /* drain */
            touch(RECEIVER, BYTES(consumed));
            assert(cells[consumed % CELLS] == consumed);
            consumed++;
            store(RECEIVER, CONSUMED, consumed, UNLESS(3, RELEASE))
        :: else
        fi
    :: else -> break
    od
}

init {
    atomic { choose_mistake(); run sender(); run receiver() }
}
