#include "bootstrap/pmi_text.h"

#include "bootstrap/launcher_protocol.h"

#include <stdlib.h>
#include <string.h>

bool pmi_field(const char *line, const char *key, char *value, size_t room)
{
    size_t key_length = strlen(key);
    for (const char *word = line; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (length > key_length && strncmp(word, key, key_length) == 0 && word[key_length] == '=') {
            length -= key_length + 1;
            if (length < room)
                *(char *)mempcpy(value, word + key_length + 1, length) = '\0';
            return length < room;
        }
        word += length;
    }
    return false;
}

int pmi_number(const char *line, const char *key, int otherwise)
{
    char text[10], *end;
    if (!pmi_field(line, key, text, sizeof text))
        return otherwise;
    long number = strtol(text, &end, 10);
    return end == text || *end ? otherwise : (int)number;
}

struct map_reader {
    const char *next;
    int32_t *host_of;
    int placed, size;
};

static bool take_text(struct map_reader *reader, const char *text)
{
    bool found = strncmp(reader->next, text, strlen(text)) == 0;
    reader->next += found ? strlen(text) : 0;
    return found;
}

static bool take_number(struct map_reader *reader, long lowest, long *number)
{
    char *end;
    *number = strtol(reader->next, &end, 10);
    bool found = end != reader->next;
    reader->next = end;
    return found && *number >= lowest && *number <= JOB_RANK_LIMIT;
}

/* Reads "(first,hosts,ranks)" or "first". */
static bool take_block(struct map_reader *reader)
{
    long first, hosts = 1, ranks = 1;
    bool is_triple = take_text(reader, "(");
    if (!take_number(reader, 0, &first))
        return false;
    if (is_triple &&
        !(take_text(reader, ",") && take_number(reader, 1, &hosts) && take_text(reader, ",") &&
          take_number(reader, 1, &ranks) && take_text(reader, ")")))
        return false;
    for (long i = 0; i < hosts * ranks && reader->placed < reader->size; i++)
        reader->host_of[reader->placed++] = (int32_t)(first + i / ranks);
    return first + hosts <= JOB_RANK_LIMIT;
}

/* Places the ranks from `start` on again, until they are there so many times. */
static void repeat(struct map_reader *reader, int start, long times)
{
    long period = reader->placed - start, end = MIN(start + period * times, reader->size);
    for (; reader->placed < end; reader->placed++)
        reader->host_of[reader->placed] = reader->host_of[reader->placed - period];
}

/* Reads a block, or "[block,block]xN". */
static bool take_item(struct map_reader *reader)
{
    if (!take_text(reader, "["))
        return take_block(reader);
    int start = reader->placed;
    do {
        if (!take_block(reader))
            return false;
    } while (take_text(reader, ","));
    long times;
    if (!take_text(reader, "]x") || !take_number(reader, 1, &times))
        return false;
    repeat(reader, start, times);
    return true;
}

bool pmi_mapping(const char *text, int32_t *host_of, int size)
{
    struct map_reader reader = {text, host_of, 0, size};
    if (!take_text(&reader, "(vector,"))
        return false;
    do {
        if (!take_item(&reader))
            return false;
    } while (take_text(&reader, ","));
    repeat(&reader, 0, size);
    return take_text(&reader, ")");
}
