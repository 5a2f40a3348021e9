#include "launcher/agent/pmi_store.h"

#include "launcher/tree/route.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static void *entries; /* a tree of keys, each followed by its value */
static struct buffer collected;
static struct buffer piece_sizes; /* of size_t: how `collected` is cut into messages */

enum { PIECE_SIZE = MIB };

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

void pmi_store_put(int rank, const char *key, const char *value)
{
    struct buffer pair = {0};
    buffer_append(&pair, key, strlen(key) + 1);
    buffer_append(&pair, value, strlen(value) + 1);
    route_send(MESSAGE_PMI_VALUES, rank, PARTY_LAUNCHER, pair.memory, pair.size);
    buffer_clear(&pair);
}

const char *pmi_store_get(const char *key)
{
    char **entry = tfind(key, &entries, compare_keys);
    return entry ? *entry + strlen(key) + 1 : NULL;
}

void pmi_store_collect(const struct message *message)
{
    size_t *last =
        piece_sizes.size ? (size_t *)(buffer_front(&piece_sizes) + piece_sizes.size) - 1 : NULL;
    if (last && *last < PIECE_SIZE)
        *last += message->size;
    else
        buffer_append(&piece_sizes, &message->size, sizeof message->size);
    buffer_append(&collected, message->body, message->size);
}

void pmi_store_spread(void)
{
    for (; piece_sizes.size > 0; buffer_consume(&piece_sizes, sizeof(size_t))) {
        size_t size = *(size_t *)buffer_front(&piece_sizes);
        route_send(MESSAGE_PMI_VALUES, PARTY_LAUNCHER, PARTY_AGENTS, buffer_front(&collected),
                   size);
        buffer_consume(&collected, size);
    }
}

static void remember(const char *pair, size_t size)
{
    char *copy = memcpy(allocate(size, 1), pair, size);
    char **entry = tsearch(copy, &entries, compare_keys);
    if (!entry)
        die("out of memory; free some, or run fewer ranks on this host");
    if (*entry != copy)
        free(*entry);
    *entry = copy;
}

bool pmi_store_learn(const struct message *message)
{
    for (size_t done = 0; done < message->size;) {
        const char *pair = message->body + done;
        size_t left = message->size - done, size = strnlen(pair, left) + 1;
        if (size >= left || (size += strnlen(pair + size, left - size) + 1) > left)
            return false;
        remember(pair, size);
        done += size;
    }
    return true;
}
