/* The names that the program gives to objects. A name is NULL until it is set; free() it. */
#pragma once

#include "base/constants.h"

/* Cuts a name that is too long, and drops trailing spaces. */
int object_name_set(char **held, const char *name);

void object_name_get(const char *held, char name[WEFT_MAX_OBJECT_NAME], int *length);
