/* A run of whole frames on their way out. Frames are packed here, written from here, and stay here
 * until they are acknowledged, so keeping them costs no copy. Any link can send a chunk again. */
#pragma once

#include "base/list.h"
#include "transport/tcp/frame.h"

enum { TCP_CHUNK_SIZE = TCP_FRAME_LIMIT + KIB };

struct tcp_chunk {
    struct list link;
    size_t size;         /* of what is in `bytes` */
    uint64_t end_number; /* one past that of its last numbered frame, or 0 */
    int stalls;          /* of links on which it was first in line */
    /* The last frame may be a piece, whose data stays in the program's memory. */
    bool has_piece;
    struct iovec piece;
    uint64_t piece_number;
    struct weft_completion *completion; /* NULL once that memory has been given back */
    char bytes[];
};

static inline struct tcp_chunk *tcp_chunk_at(const struct list *link)
{
    return CONTAINER_OF(link, struct tcp_chunk, link);
}

/* On the wire. */
static inline size_t tcp_chunk_length(const struct tcp_chunk *chunk)
{
    return chunk->size + chunk->piece.iov_len;
}

/* An empty chunk, or NULL if memory has run out. */
struct tcp_chunk *tcp_chunk_create(void);

/* Frees a chunk that is in no list, and calls its completion if it has one. */
void tcp_chunk_finish(struct tcp_chunk *chunk, bool succeeded);

/* Drops the completions. */
void tcp_chunks_free(struct list *chunks);

/* Whether all their data is still at hand. */
bool tcp_chunks_are_whole(const struct list *chunks);

/* To the end of `to`. Returns their length. */
size_t tcp_chunks_move(struct list *to, struct list *from);

void tcp_chunks_stop(void);
