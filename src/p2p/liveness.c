#include "p2p/liveness.h"

#include "base/close_on_fork.h"
#include "boot/contact.h"

#include <string.h>
#include <unistd.h>

/* Other users cannot work out the name. */
static int claim(int rank)
{
    static const char purpose[] = "liveness";
    char text[sizeof purpose + sizeof rank];
    memcpy(text, purpose, sizeof purpose);
    memcpy(text + sizeof purpose, &rank, sizeof rank);
    struct proof digest = proof_make(&boot_job.secret, text, sizeof text);
    uint64_t number;
    memcpy(&number, digest.bytes, sizeof number);
    return contact_claim(SOCKET_RANK, number, 0);
}

int liveness_start(void)
{
    if (boot_can_relay() || boot_job.size == 1)
        return 0;
    int descriptor = claim(boot_job.rank);
    if (descriptor < 0)
        return fail(WEFT_ERR_OTHER, "cannot make a Unix socket (%m); raise `ulimit -n`");
    close_on_fork(descriptor);
    return 0;
}

/* The name is free in another network namespace too. Ranks that share memory have the same one. */
bool liveness_has_ended(const struct weft_peer *peer)
{
    int descriptor = peer_shares_memory(peer) || peer->error ? claim(peer->process) : -1;
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}
