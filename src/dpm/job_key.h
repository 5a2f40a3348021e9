/* The secret of two jobs is agreed by X25519, so it is never sent. A job's private key derives from
 * its own secret, and only its public key travels. The result is the same whoever introduces the
 * two, and the introducer cannot work it out. */
#pragma once

#include "p2p/peer.h"

int job_key_public(struct public_key *key);

/* The secret that this job shares with the one that has the key. */
int job_key_agree(const struct public_key *other, struct secret *shared);
