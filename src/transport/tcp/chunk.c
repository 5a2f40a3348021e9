#include "transport/tcp/chunk.h"

#include <stdlib.h>

enum { SPARE_LIMIT = 64 }; /* what one socket holds at most, by default */

static struct tcp_chunk *spares[SPARE_LIMIT]; /* the last is likeliest to be cached */
static int spare_count;

struct tcp_chunk *tcp_chunk_create(void)
{
    struct tcp_chunk *chunk =
        spare_count > 0 ? spares[--spare_count] : malloc(sizeof *chunk + TCP_CHUNK_SIZE);
    if (chunk)
        *chunk = (struct tcp_chunk){.size = 0};
    return chunk;
}

static void free_chunk(struct tcp_chunk *chunk)
{
    if (spare_count < SPARE_LIMIT)
        spares[spare_count++] = chunk;
    else
        free(chunk);
}

void tcp_chunk_finish(struct tcp_chunk *chunk, bool succeeded)
{
    struct weft_completion *completion = chunk->completion;
    free_chunk(chunk);
    if (completion)
        completion->complete(completion, succeeded);
}

void tcp_chunks_free(struct list *chunks)
{
    while (!list_is_empty(chunks))
        free_chunk(tcp_chunk_at(list_pop(chunks)));
}

bool tcp_chunks_are_whole(const struct list *chunks)
{
    LIST_FOR_EACH (item, chunks)
        if (tcp_chunk_at(item)->has_piece && !tcp_chunk_at(item)->completion)
            return false;
    return true;
}

size_t tcp_chunks_move(struct list *to, struct list *from)
{
    size_t length = 0;
    while (!list_is_empty(from)) {
        length += tcp_chunk_length(tcp_chunk_at(from->next));
        list_append(to, list_pop(from));
    }
    return length;
}

void tcp_chunks_stop(void)
{
    while (spare_count > 0)
        free(spares[--spare_count]);
}
