#include "coll/shm/reduce.h"

#include "base/copy.h"
#include "coll/team.h"

#include <assert.h>

/* The results of subtrees are computed in strips that stay in the first-level cache. Each level
 * of the tree needs at most two. The global lock guards them, as predefined ops never release
 * it. */
enum { STRIP = 4 * KIB, LEVELS = 7 };
_Static_assert(SEGMENT_RANK_LIMIT <= 1 << LEVELS, "the tree has too few strips");
static _Alignas(CACHE_LINE) char strips[2 * LEVELS][STRIP];

/* The same strip of every member's data. */
struct strip_operands {
    const struct shm_reduction *reduction;
    int64_t offset, size;
    const char *starts[SEGMENT_RANK_LIMIT];
};

/* Reduces two or more members along the fixed tree. Strips from `strip` on are free. */
static const char *reduce_subtree(const struct strip_operands *operands, int first, int count,
                                  char *result, int strip)
{
    assert(count >= 2 && !operands->reduction->op->user.function);
    int half = highest_bit(count - 1), rest = count - half;
    const char *left = half == 1 ? operands->starts[first] + operands->offset
                                 : reduce_subtree(operands, first, half, strips[strip], strip + 1);
    const char *right =
        rest == 1 ? operands->starts[first + half] + operands->offset
                  : reduce_subtree(operands, first + half, rest, strips[strip + 1], strip + 2);
    struct datatype *basic = operands->reduction->basic;
    /* A predefined op cannot fail. */
    (void)op_apply(operands->reduction->op, basic, left, right, result,
                   operands->size >> __builtin_ctzll(basic->size));
    return result;
}

static inline void reduce_strip(struct strip_operands *operands, int members, int64_t offset,
                                int64_t end, char *result)
{
    operands->offset = offset;
    operands->size = MIN(STRIP, end - offset);
    reduce_subtree(operands, 0, members, result, 0);
}

void shm_reduction_post(struct coll_segment *segment, const struct shm_reduction *reduction)
{
    copy_bytes(coll_segment_data(segment, segment->rank, segment->sequence + 1, reduction->size),
               reduction->input, reduction->size);
    coll_segment_post(segment, reduction->signature, reduction->encoded_size);
}

int shm_reduction_finish(struct coll_segment *segment, const struct shm_reduction *reduction)
{
    TRY(coll_segment_check_all(segment, reduction->encoded_size));
    if (reduction->size == 0)
        return 0;
    struct strip_operands operands;
    operands.reduction = reduction;
    for (int member = 0; member < segment->size; member++)
        operands.starts[member] =
            coll_segment_data(segment, member, segment->sequence, reduction->size);
    operands.starts[segment->rank] = reduction->input;
    for (int64_t done = 0; done < reduction->size; done += STRIP)
        reduce_strip(&operands, segment->size, done, reduction->size, reduction->output + done);
    return 0;
}

static bool gets_result(const struct shm_reduction *reduction, int member)
{
    return reduction->signature.kind != COLL_REDUCE || reduction->signature.root == member;
}

int shm_reduction_run_short(struct coll_segment *segment, const struct shm_reduction *reduction)
{
    TRY(coll_segment_reserve(segment, reduction->size));
    shm_reduction_post(segment, reduction);
    if (!gets_result(reduction, segment->rank))
        return 0;
    TRY(coll_segment_await_all(segment, segment->sequence));
    return shm_reduction_finish(segment, reduction);
}

/* A long reduction is a reduce-scatter and an allgather (or gather) of each chunk: every member
 * reduces one part. The pair buffers carry the operands to it, and the result back. */
struct reduction_chunk {
    struct coll_segment *segment;
    const struct shm_reduction *reduction;
    int64_t start, part;
};

static int64_t part_start(const struct reduction_chunk *chunk, int member)
{
    return MIN(chunk->start + member * chunk->part, chunk->reduction->size);
}

static int64_t part_size(const struct reduction_chunk *chunk, int member)
{
    return part_start(chunk, member + 1) - part_start(chunk, member);
}

static int exchange_pair_buffers(struct coll_segment *segment,
                                 const struct shm_reduction *reduction)
{
    TRY(coll_segment_reserve(segment, 0));
    coll_segment_post(segment, reduction->signature, reduction->encoded_size);
    TRY(coll_segment_await_all(segment, segment->sequence));
    TRY(coll_segment_check_all(segment, reduction->encoded_size));
    coll_segment_swap_pair_buffers(segment);
    return 0;
}

static void reduce_own_part(const struct reduction_chunk *chunk)
{
    const struct coll_segment *segment = chunk->segment;
    const struct shm_reduction *reduction = chunk->reduction;
    int rank = segment->rank;
    int64_t start = part_start(chunk, rank), size = part_size(chunk, rank);
    struct strip_operands operands = {.reduction = reduction};
    for (int member = 0; member < segment->size; member++)
        operands.starts[member] =
            member == rank ? reduction->input + start : coll_segment_pair_buffer(segment, member);

    for (int64_t done = 0; done < size; done += STRIP) {
        char *result = gets_result(reduction, rank)
                           ? reduction->output + start + done
                           : coll_segment_pair_buffer(segment, reduction->signature.root) + done;
        reduce_strip(&operands, segment->size, done, size, result);
        for (int member = 0; reduction->signature.kind == COLL_ALLREDUCE && member < segment->size;
             member++)
            if (member != rank)
                copy_bytes(coll_segment_pair_buffer(segment, member) + done, result, operands.size);
    }
}

static int reduce_chunk(const struct reduction_chunk *chunk)
{
    struct coll_segment *segment = chunk->segment;
    const struct shm_reduction *reduction = chunk->reduction;
    for (int member = 0; member < segment->size; member++)
        if (member != segment->rank)
            copy_bytes(coll_segment_pair_buffer(segment, member),
                       reduction->input + part_start(chunk, member), part_size(chunk, member));
    TRY(exchange_pair_buffers(segment, reduction));
    reduce_own_part(chunk);
    TRY(exchange_pair_buffers(segment, reduction));
    for (int member = 0; gets_result(reduction, segment->rank) && member < segment->size; member++)
        if (member != segment->rank)
            copy_bytes(reduction->output + part_start(chunk, member),
                       coll_segment_pair_buffer(segment, member), part_size(chunk, member));
    return 0;
}

int shm_reduction_run_long(struct coll_segment *segment, const struct shm_reduction *reduction)
{
    struct reduction_chunk chunk = {.segment = segment, .reduction = reduction};
    for (; chunk.start < reduction->size; chunk.start += segment->size * chunk.part) {
        int64_t share = (reduction->size - chunk.start + segment->size - 1) / segment->size;
        chunk.part = MIN((int64_t)round_up(share, CACHE_LINE), segment->pair_buffer_size);
        TRY(reduce_chunk(&chunk));
    }
    return 0;
}
