/* What a process must know of those of another job to talk to them: their cards, and a secret. */
#pragma once

#include "base/proof.h"
#include "core/comm.h"

struct introduction {
    uint8_t *bytes; /* to be freed, also after an error */
    size_t size;
};

/* Describes all members of the group. Needs none of them to take part. Only those who know
 * the seal can read the keys in it. */
int introduction_write(const struct group *group, const struct secret *seal,
                       struct introduction *introduction);

/* Gives a number to each process in it that has none yet. */
int introduction_read(const struct introduction *introduction, const struct secret *seal);

/* A seal that this process and the other can both make. */
struct secret introduction_seal_with(int process);

/* Collective. Gives every member the leader's seal, which travels hidden too. */
int introduction_share_seal(struct secret *seal, int leader, struct comm *comm);
