/* The secret that two jobs share is agreed by X25519, so it is never sent. A job's private key
 * derives from its own secret, and only its public key travels. The result is the same whichever
 * process passes the keys on, and that process cannot compute it. */
#pragma once

#include "base/mac.h"

struct job_public_key {
    uint8_t bytes[32];
};

int job_key_public(struct job_public_key *key);

/* The secret that this job shares with the one that has the key. */
int job_key_agree(const struct job_public_key *other, struct secret *shared);
