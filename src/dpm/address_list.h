/* A group's names, addresses and public keys (dpm/job_key.h), serialized for the processes of
 * another job. None of it is secret. */
#pragma once

#include "objects/comm.h"

struct address_list {
    uint8_t *bytes;
    size_t size;
    int *held, held_count; /* the remote processes that were read from it */
};

/* Describes all members of the group. Needs none of them to take part. */
int address_list_write(const struct group *group, struct address_list *list);

/* Adds each process that is not known yet, and retains all until the list is freed. */
int address_list_read(struct address_list *list);

/* Also after an error. */
void address_list_free(struct address_list *list);
