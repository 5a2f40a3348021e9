#include "launcher/agent/descendants.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Splits a file of /proc at a delimiter. Frees the path. */
static struct strings read_fields(char *path, int delimiter)
{
    struct strings fields = {0};
    FILE *file = fopen(path, "re");
    char *field = NULL;
    for (size_t room = 0; file && getdelim(&field, &room, delimiter, file) > 0;)
        strings_add(&fields, field);
    if (file)
        fclose(file);
    free(field);
    free(path);
    return fields;
}

/* The file begins "pid (name) state parent group". */
bool family_look_up(pid_t process, struct relative *found)
{
    struct strings text = read_fields(text_format("/proc/%d/stat", process), '\0');
    char *name = text.count > 0 ? strchr(text.items[0], '(') : NULL;
    char *end = name ? strrchr(name, ')') : NULL;
    bool lives = end && strlen(end) > 3 && end[2] != 'Z';
    if (lives) {
        *found = (struct relative){.process = process};
        snprintf(found->name, sizeof found->name, "%.*s", (int)(end - name - 1), name + 1);
        found->parent = (pid_t)strtol(end + 3, &end, 10);
        found->group = (pid_t)strtol(end, NULL, 10);
    }
    strings_clear(&text);
    return lives;
}

bool family_descends(pid_t process, pid_t ancestor)
{
    struct relative found;
    while (process != ancestor && family_look_up(process, &found))
        process = found.parent;
    return process == ancestor;
}

void family_children(pid_t process, struct buffer *children)
{
    char *pattern = text_format("/proc/%d/task/*/children", process);
    glob_t threads = {0};
    glob(pattern, GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        struct strings numbers = read_fields(text_format("%s", threads.gl_pathv[i]), ' ');
        struct relative child;
        for (int k = 0; k < numbers.count; k++)
            if (family_look_up((pid_t)strtol(numbers.items[k], NULL, 10), &child))
                buffer_append(children, &child, sizeof child);
        strings_clear(&numbers);
    }
    globfree(&threads);
    free(pattern);
}

bool family_is_marked(pid_t process, const char *marker)
{
    struct strings variables = read_fields(text_format("/proc/%d/environ", process), '\0');
    bool marked = false;
    for (int i = 0; i < variables.count; i++)
        marked |= text_starts_with(variables.items[i], marker);
    strings_clear(&variables);
    return marked;
}
