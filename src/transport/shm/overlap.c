#include "base/copy.h"
#include "transport/shm/shm.h"

enum { HEAD = 2 * KIB };

/* Where the rest of the frame that is being sent goes, and comes from. */
static char *rest_to;
static const char *rest_from;

void overlap_write_head(struct cell *cell, char *to, const char *from, size_t size)
{
    copy_piece(to, from, HEAD);
    rest_to = to + HEAD;
    rest_from = from + HEAD;
    atomic_store_explicit(&cell->unwritten, (uint32_t)(size - HEAD), memory_order_relaxed);
}

void overlap_write_rest(struct cell *cell, uint32_t size)
{
    uint32_t usual_step = (uint32_t)copy_step(size);
    for (uint32_t done = 0, step; done < size; done += step) {
        step = size - done < usual_step + HEAD ? size - done : usual_step;
        copy_piece(rest_to + done, rest_from + done, step);
        /* Release: whoever sees the count sees the data. */
        atomic_store_explicit(&cell->unwritten, size - done - step, memory_order_release);
    }
}

static uint32_t unwritten_in(const struct cell *cell)
{
    return atomic_load_explicit(&cell->unwritten, memory_order_acquire);
}

enum delivery overlap_follow(struct shm_endpoint *endpoint, const struct cell *cell,
                             const char *data, uint32_t size)
{
    struct overlap *overlap = &endpoint->overlap;
    struct weft_peer *peer = endpoint->base.peer;
    if (!overlap->destination) {
        *overlap = (struct overlap){.size = size, .kind = cell->kind};
        overlap->destination =
            shm.host->place(peer, overlap->kind, cell->header, cell->header_size, size);
    }
    if (size != overlap->size || unwritten_in(cell) > size)
        return UNSOUND;
    if (!overlap->destination)
        return STUCK;
    for (enum delivery so_far = STUCK; overlap->taken < size; so_far = ADVANCED) {
        uint32_t unwritten = unwritten_in(cell), untaken = size - overlap->taken;
        if (unwritten >= untaken)
            return unwritten == untaken ? so_far : UNSOUND;
        copy_bytes(overlap->destination + overlap->taken, data + overlap->taken,
                   untaken - unwritten);
        overlap->taken = size - unwritten;
    }
    overlap->destination = NULL;
    shm.host->placed(peer, overlap->kind, cell->header, size);
    return DELIVERED;
}
