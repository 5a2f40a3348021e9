/* What a process must know of those of another job to talk to them: their cards, and a secret. */
#pragma once

#include "core/group.h"

struct introduction {
    uint8_t *bytes; /* to be freed, also after an error */
    size_t size;
};

/* Describes all members of the group. Needs none of them to take part. */
int introduction_write(const struct group *group, struct introduction *introduction);

/* Gives a number to each process in it that has none yet. */
int introduction_read(const struct introduction *introduction);
