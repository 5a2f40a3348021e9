/* Reads from /proc about the descendants of this process, which is their subreaper. */
#pragma once

#include "launcher/common/byte_queue.h"

#include <sys/types.h>

struct descendant {
    pid_t process, parent, group;
    char name[16];
};

/* False if the process has ended. */
bool descendant_read(pid_t process, struct descendant *found);

bool descendant_of(pid_t process, pid_t ancestor);

/* Appends a struct descendant for each living child. */
void descendant_list_children(pid_t process, struct byte_queue *children);

/* Whether the process was started with a variable that begins so. */
bool descendant_has_variable(pid_t process, const char *marker);
