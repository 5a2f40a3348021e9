#include "core/needs.h"

#include "base/constants.h"
#include "core/peer.h"

#include <stdarg.h>
#include <string.h>

enum { NEEDS_NAMED = 2, ROOM_FOR_ENDING = 32 };

struct describer *describers;

/* Says whether there was room. */
static bool keep_key(need_key keys[NEEDS_KEPT], need_key key)
{
    int slot = 0;
    while (slot < NEEDS_KEPT && keys[slot] && keys[slot] != key)
        slot++;
    if (slot < NEEDS_KEPT)
        keys[slot] = key;
    return slot < NEEDS_KEPT;
}

static void append(struct needs *needs, const char *lead, const char *words)
{
    size_t length = strlen(needs->text);
    snprintf(needs->text + length, sizeof needs->text - length, "%s%s", lead, words);
}

void needs_add(struct needs *needs, need_key key, const char *format, ...)
{
    char words[NEEDS_TEXT_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(words, sizeof words, format, values);
    va_end(values);
    needs->added++;
    needs->guessed |= !keep_key(needs->wanted, key);
    if (strstr(needs->text, words))
        return;
    bool fits = strlen(needs->text) + strlen(words) + ROOM_FOR_ENDING < sizeof needs->text;
    if (needs->count++ == 0)
        append(needs, "for ", words);
    else if (needs->count <= NEEDS_NAMED && fits)
        append(needs, ", and for ", words);
    else
        needs->unnamed++;
}

void needs_conclude(struct needs *needs)
{
    char words[ROOM_FOR_ENDING];
    snprintf(words, sizeof words, "%d more", needs->unnamed);
    if (needs->unnamed > 0)
        append(needs, ", and ", words);
}

void needs_hold(struct needs *needs, need_key key, const char *format, ...)
{
    char words[NEEDS_TEXT_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(words, sizeof words, format, values);
    va_end(values);
    if (!needs->held[0])
        append(needs, *needs->text ? ", and holds " : "and holds ", words);
    keep_key(needs->held, key);
}

const char *needs_comm_label(const struct comm *comm, char label[NEEDS_LABEL_SIZE])
{
    if (comm->name && *comm->name)
        snprintf(label, NEEDS_LABEL_SIZE, "%s", comm->name);
    else if (comm->inter)
        snprintf(label, NEEDS_LABEL_SIZE, "an intercommunicator");
    else
        snprintf(label, NEEDS_LABEL_SIZE, "a communicator of size %d", comm->size);
    text_make_plain(label, NEEDS_LABEL_SIZE);
    return label;
}

const char *needs_rank_label(const struct comm *comm, int rank, char label[NEEDS_LABEL_SIZE])
{
    if (rank == WEFT_ANY_SOURCE) {
        snprintf(label, NEEDS_LABEL_SIZE, "any rank");
        return label;
    }
    int process = group_process(comm->remote_group, rank);
    snprintf(label, NEEDS_LABEL_SIZE, process == rank ? "%s" : "%s (%d in the communicator)",
             process_label(process), rank);
    return label;
}

struct comm *comms_next(uint32_t *position)
{
    while (*position < object_tables[OBJECT_COMM].capacity) {
        struct comm *comm = object_find(OBJECT_COMM, (*position)++);
        if (comm && comm->group && comm->context)
            return comm;
    }
    return NULL;
}

bool needs_can_describe(progress_condition *condition)
{
    const struct describer *describer = describers;
    while (describer && describer->condition != condition)
        describer = describer->next;
    return describer != NULL;
}

void needs_describe(progress_condition *condition, void *argument, struct needs *needs)
{
    for (const struct describer *describer = describers; describer; describer = describer->next)
        if (describer->condition == condition)
            describer->describe(argument, needs);
}
