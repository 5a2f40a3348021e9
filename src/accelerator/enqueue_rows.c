#include "accelerator/enqueue_rows.h"

enum {
    RUNS_AT_ONCE = 64,
    OPEN_COPIES = 8,         /* of different sizes, as an array of structs has */
    STRIDE_LIMIT = INT32_MAX /* the driver's */
};

/* Goes through the runs of one side. */
struct side {
    struct typed_data rest; /* what is yet to be listed */
    int64_t end;
    struct iovec runs[RUNS_AT_ONCE];
    int next, count;
    struct allocation allocation; /* the latest that held a run */
};

/* Bytes of one run and one allocation. No copy may reach beyond `limit`. */
struct piece {
    uintptr_t start, limit;
    size_t size;
};

/* A copy that may get more rows. */
struct open_copy {
    struct row_copy copy;
    uintptr_t from_limit, to_limit;
};

struct row_merger {
    struct device_queue *queue;
    struct open_copy open[OPEN_COPIES];
    unsigned started;
};

/* A type that lists addresses can span several allocations, which one copy must not. The bounds of
 * the host's are unknown, so each run there is its own. */
static int next_piece(struct side *side, struct piece *piece)
{
    if (side->next == side->count) {
        side->next = 0;
        side->count = RUNS_AT_ONCE;
        side->rest.offset +=
            datatype_to_iovec(side->rest.type, side->rest.buffer, side->rest.offset,
                              side->end - side->rest.offset, side->runs, &side->count);
    }
    const struct iovec *run = &side->runs[side->next];
    *piece = (struct piece){address_without_tag(run->iov_base), UINTPTR_MAX, run->iov_len};
    if (!is_on_device(run->iov_base))
        return 0;
    struct allocation *allocation = &side->allocation;
    if (!allocation->context || piece->start - allocation->start >= allocation->size)
        TRY(driver->query(piece->start, allocation));
    piece->limit =
        allocation->context ? allocation->start + allocation->size : piece->start + piece->size;
    piece->size = MIN(piece->size, piece->limit - piece->start);
    return 0;
}

static void consume(struct side *side, size_t size)
{
    struct iovec *run = &side->runs[side->next];
    run->iov_base = (void *)((uintptr_t)run->iov_base + size);
    run->iov_len -= size;
    side->next += run->iov_len == 0;
}

static int issue(const struct row_merger *merger, const struct row_copy *copy)
{
    const struct device_queue *queue = merger->queue;
    return copy->rows ? driver->copy(queue->device->context, queue->stream, copy) : 0;
}

/* Whether a row at `next` can follow those from `first` on. A second row sets the stride. */
static bool can_follow(const struct row_copy *copy, uintptr_t first, size_t stride, uintptr_t limit,
                       uintptr_t next)
{
    size_t distance = next - first;
    if (next + copy->size > limit)
        return false;
    if (copy->rows == 1)
        return distance >= copy->size && distance <= STRIDE_LIMIT;
    return distance == copy->rows * stride;
}

static int add_row(struct row_merger *merger, struct piece from, struct piece to, size_t size)
{
    struct open_copy *open = merger->open;
    while (open < merger->open + OPEN_COPIES && open->copy.size != size)
        open++;
    if (open == merger->open + OPEN_COPIES)
        open = &merger->open[merger->started++ % OPEN_COPIES];

    struct row_copy *copy = &open->copy;
    if (copy->size != size ||
        !can_follow(copy, copy->from, copy->from_stride, open->from_limit, from.start) ||
        !can_follow(copy, copy->to, copy->to_stride, open->to_limit, to.start)) {
        TRY(issue(merger, copy));
        *open = (struct open_copy){
            {from.start, to.start, size, 1, size, size, false}, from.limit, to.limit};
    } else if (++copy->rows == 2) {
        copy->from_stride = from.start - copy->from;
        copy->to_stride = to.start - copy->to;
    }
    return 0;
}

int enqueue_rows(struct device_queue *queue, struct typed_data from, struct typed_data to,
                 int64_t size)
{
    struct side source = {.rest = from, .end = from.offset + size};
    struct side target = {.rest = to, .end = to.offset + size};
    struct row_merger merger = {.queue = queue};
    while (size > 0) {
        struct piece from_piece, to_piece;
        TRY(next_piece(&source, &from_piece));
        TRY(next_piece(&target, &to_piece));
        size_t common = MIN(from_piece.size, to_piece.size);
        TRY(add_row(&merger, from_piece, to_piece, common));
        consume(&source, common);
        consume(&target, common);
        size -= (int64_t)common;
    }
    for (int at = 0; at < OPEN_COPIES; at++)
        TRY(issue(&merger, &merger.open[at].copy));
    return 0;
}
