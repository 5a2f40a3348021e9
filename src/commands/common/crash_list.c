#include "commands/common/crash_list.h"

#include "diagnostics/rank_ranges.h"
#include "diagnostics/rank_status.h"
#include "launcher/common/string_list.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STACKS = 8 };

struct crash_entry {
    char *cause, *frames;
    char *details; /* of the lowest rank */
    bool details_vary;
    int *ranks; /* in rising order */
    int rank_count;
};

static void add_rank(struct crash_entry *entry, int rank, const char *details)
{
    int position = entry->rank_count;
    while (position > 0 && entry->ranks[position - 1] >= rank)
        position--;
    if (position < entry->rank_count && entry->ranks[position] == rank)
        return;
    entry->ranks = xreallocarray(entry->ranks, entry->rank_count + 1, sizeof rank);
    memmove(entry->ranks + position + 1, entry->ranks + position,
            (entry->rank_count++ - position) * sizeof rank);
    entry->ranks[position] = rank;
    entry->details_vary |= entry->details && strcmp(entry->details, details) != 0;
    if (position == 0) {
        free(entry->details);
        entry->details = xasprintf("%s", details);
    }
}

static struct crash_entry *find_entry(struct crash_list *list, const char *cause,
                                      const char *frames)
{
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->entries[i].frames, frames) == 0 &&
            strcmp(list->entries[i].cause, cause) == 0)
            return &list->entries[i];
    list->entries = xreallocarray(list->entries, list->count + 1, sizeof *list->entries);
    list->entries[list->count] =
        (struct crash_entry){.cause = xasprintf("%s", cause), .frames = xasprintf("%s", frames)};
    return &list->entries[list->count++];
}

void crash_list_add(struct crash_list *list, int rank, const char *report, size_t size)
{
    char *text = check_allocation(strndup(report, size)), *frames = text;
    const char *cause = strsep(&frames, "\n"), *details = strsep(&frames, "\n");
    if (frames)
        add_rank(find_entry(list, cause, frames), rank, details);
    free(text);
}

static void print_sanitized(FILE *stream, const char *before, char *text)
{
    text_sanitize(text, strlen(text) + 1);
    fprintf(stream, "%s%s", before, text);
}

static void print_entry(FILE *stream, struct crash_entry *entry, bool is_whole)
{
    fputs("weft", stream);
    if (entry->ranks[0] >= 0) {
        fputs(": ", stream);
        rank_ranges_print(stream, entry->ranks, entry->rank_count);
    }
    print_sanitized(stream, ": ", entry->cause);
    if (*entry->details && entry->details_vary)
        fprintf(stream, ", on rank %d", entry->ranks[0]);
    if (*entry->details)
        print_sanitized(stream, ": ", entry->details);
    char *rest = entry->frames;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        print_sanitized(stream, "\n    ", line);
        if (!is_whole && strstr(line, " at "))
            break;
    }
    fputs(rest && *rest ? "\n    (and its callers)\n" : "\n", stream);
}

char *crash_list_take_text(struct crash_list *list)
{
    char *text;
    size_t size;
    FILE *stream = check_allocation(open_memstream(&text, &size));
    for (int i = 0; i < list->count; i++) {
        struct crash_entry *entry = &list->entries[i];
        print_entry(stream, entry, i < MOST_STACKS);
        free(entry->cause);
        free(entry->frames);
        free(entry->details);
        free(entry->ranks);
    }
    free(list->entries);
    *list = (struct crash_list){0};
    fclose(stream);
    return check_allocation(text);
}
