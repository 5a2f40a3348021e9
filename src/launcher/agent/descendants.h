/* What /proc tells of the processes below this one, which is their subreaper. */
#pragma once

#include "launcher/common/support.h"

#include <sys/types.h>

struct relative {
    pid_t process, parent, group;
    char name[16];
};

/* False if the process has ended. */
bool family_look_up(pid_t process, struct relative *found);

bool family_descends(pid_t process, pid_t ancestor);

/* Appends a struct relative for each living child. */
void family_children(pid_t process, struct buffer *children);

/* Whether the process was started with a variable that begins so. */
bool family_is_marked(pid_t process, const char *marker);
