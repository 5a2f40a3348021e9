/* Broadcasts in the shared segment: short ones through the root's data slot, and long ones
 * pipelined through the broadcast buffers. */
#include "base/copy.h"
#include "coll/shm/select.h"

#include <assert.h>

/* Readers start while the root still writes, so even a fairly short broadcast has several pieces.
 */
static int64_t piece_size(const struct coll_segment *segment, int64_t size)
{
    enum { PIECES = 8, SHORTEST_PIECE = 16 * KIB };
    return size <= segment->capacity
               ? size
               : MIN(MAX(size / PIECES & -CACHE_LINE, SHORTEST_PIECE), segment->bcast_buffer_size);
}

static char *piece_at(const struct coll_segment *segment, int root, uint32_t sequence, int64_t size)
{
    return size <= segment->capacity ? coll_segment_data(segment, root, sequence, size)
                                     : coll_segment_bcast_buffer(segment, sequence);
}

static int as_root(struct coll_segment *segment, struct span data, struct call_signature signature)
{
    int64_t size = span_bytes(data), piece = piece_size(segment, size);
    const void *buffer = (void *)data.address;
    bool is_pipelined = size > segment->capacity;
    for (int64_t done = 0; done < size; done += piece) {
        TRY(coll_segment_reserve(segment, is_pipelined ? 0 : size));
        char *target = piece_at(segment, segment->rank, segment->sequence + 1, size);
        if (is_pipelined && size - done >= LARGE_CAPACITY && data.type->contiguous)
            copy_adaptively(&segment->stores, STAGING_PERCENT, target,
                            datatype_start(data.type, buffer) + done, MIN(piece, size - done));
        else
            datatype_pack(data.type, buffer, done, target, MIN(piece, size - done));
        coll_segment_post(segment, signature, size);
    }
    return 0;
}

/* Takes as many rounds as the root does, even if their sizes differ. */
static int as_reader(struct coll_segment *segment, struct span data,
                     struct call_signature signature)
{
    int64_t room = span_bytes(data), size = room;
    for (int64_t done = 0; done < size; done += piece_size(segment, size)) {
        TRY(coll_segment_reserve(segment, 0));
        coll_segment_post(segment, signature, room);
        TRY(coll_segment_await_one(segment, signature.root));
        const struct coll_flag *flag =
            coll_segment_flag(segment, signature.root, segment->sequence);
        if (!signature_pairs_equal(flag->signatures, segment->signatures))
            TRY(coll_segment_mismatch(segment, signature.root));
        size = flag->size;
        if (done < room)
            datatype_unpack(data.type, (void *)data.address, done,
                            piece_at(segment, signature.root, segment->sequence, size),
                            MIN(piece_size(segment, size), MIN(size, room) - done));
    }
    return size == room ? 0 : coll_segment_mismatch(segment, signature.root);
}

int coll_shm_bcast(struct coll_segment *segment, const struct collective *call)
{
    assert(coll_segment_is_drained(segment));
    return segment->rank == call->root
               ? as_root(segment, call->receive.first, call_signature_of(call))
               : as_reader(segment, call->receive.first, call_signature_of(call));
}
