#include "launcher/agent/descendants.h"

#include "launcher/common/string_list.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Splits a file of /proc at a delimiter. Frees the path. */
static struct string_list read_fields(char *path, int delimiter)
{
    struct string_list fields = {0};
    FILE *file = fopen(path, "re");
    char *field = NULL;
    for (size_t room = 0; file && getdelim(&field, &room, delimiter, file) > 0;)
        string_list_add(&fields, field);
    if (file)
        fclose(file);
    free(field);
    free(path);
    return fields;
}

/* The file begins "pid (name) state parent group". */
bool descendant_read(pid_t process, struct descendant *found)
{
    struct string_list text = read_fields(xasprintf("/proc/%d/stat", process), '\0');
    char *name = text.count > 0 ? strchr(text.items[0], '(') : NULL;
    char *end = name ? strrchr(name, ')') : NULL;
    bool lives = end && strlen(end) > 3 && end[2] != 'Z';
    if (lives) {
        *found = (struct descendant){.process = process};
        snprintf(found->name, sizeof found->name, "%.*s", (int)(end - name - 1), name + 1);
        found->parent = (pid_t)strtol(end + 3, &end, 10);
        found->group = (pid_t)strtol(end, NULL, 10);
    }
    string_list_clear(&text);
    return lives;
}

bool descendant_of(pid_t process, pid_t ancestor)
{
    struct descendant found;
    while (process != ancestor && descendant_read(process, &found))
        process = found.parent;
    return process == ancestor;
}

void descendant_list_children(pid_t process, struct byte_queue *children)
{
    char *pattern = xasprintf("/proc/%d/task/*/children", process);
    glob_t threads = {0};
    glob(pattern, GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        struct string_list numbers = read_fields(xasprintf("%s", threads.gl_pathv[i]), ' ');
        struct descendant child;
        for (int k = 0; k < numbers.count; k++)
            if (descendant_read((pid_t)strtol(numbers.items[k], NULL, 10), &child))
                byte_queue_append(children, &child, sizeof child);
        string_list_clear(&numbers);
    }
    globfree(&threads);
    free(pattern);
}

bool descendant_has_variable(pid_t process, const char *marker)
{
    struct string_list variables = read_fields(xasprintf("/proc/%d/environ", process), '\0');
    bool marked = false;
    for (int i = 0; i < variables.count; i++)
        marked |= text_starts_with(variables.items[i], marker);
    string_list_clear(&variables);
    return marked;
}
