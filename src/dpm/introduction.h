/* What a process must know of those of another job to talk to them: their cards, and their job's
 * public key (dpm/job_key.h). None of it is secret. */
#pragma once

#include "objects/comm.h"

struct introduction {
    uint8_t *bytes;
    size_t size;
    int *held, held_count; /* the processes of other jobs that have been read from it */
};

/* Describes all members of the group. Needs none of them to take part. */
int introduction_write(const struct group *group, struct introduction *introduction);

/* Gives a number to each process in it that has none yet, which lasts until it is freed. */
int introduction_read(struct introduction *introduction);

/* Also after an error. */
void introduction_free(struct introduction *introduction);
