#include "base/object_name.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int object_name_set(char **held, const char *name)
{
    size_t length = strnlen(name, WEFT_MAX_OBJECT_NAME - 1);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    char *copy = strndup(name, length);
    if (!copy)
        return fail_no_memory("a name");
    free(*held);
    *held = copy;
    return 0;
}

void object_name_get(const char *held, char name[WEFT_MAX_OBJECT_NAME], int *length)
{
    *length = snprintf(name, WEFT_MAX_OBJECT_NAME, "%s", held ? held : "");
}
