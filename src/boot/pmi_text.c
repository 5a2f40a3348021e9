#include "boot/pmi_text.h"

#include "boot/protocol.h"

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

/* Reads ",(first,hosts,ranks)" and moves past it. */
static bool take_block(const char **text, long block[3])
{
    const char *next = *text;
    if (*next++ != ',')
        return false;
    for (int i = 0; i < 3; i++) {
        char *end;
        if (*next++ != (i == 0 ? '(' : ','))
            return false;
        block[i] = strtol(next, &end, 10);
        if (end == next || block[i] < (i > 0) || block[i] > PROTOCOL_RANK_LIMIT)
            return false;
        next = end;
    }
    *text = next + 1;
    return *next == ')' && block[0] + block[1] <= PROTOCOL_RANK_LIMIT;
}

bool pmi_mapping(const char *text, int32_t *host_of, int size)
{
    static const char start[] = "(vector";
    if (strncmp(text, start, strlen(start)) != 0)
        return false;
    int placed = 0;
    for (text += strlen(start); placed == 0 || *text != ')';) {
        long block[3];
        if (!take_block(&text, block))
            return false;
        for (long i = 0; i < block[1] * block[2] && placed < size; i++)
            host_of[placed++] = (int32_t)(block[0] + i / block[2]);
    }
    for (int rank = placed; rank < size; rank++)
        host_of[rank] = host_of[rank - placed];
    return true;
}
