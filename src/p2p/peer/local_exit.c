#include "p2p/peer/local_exit.h"

#include "base/close_on_fork.h"
#include "bootstrap/agent_contact.h"

#include <string.h>
#include <unistd.h>

/* Other users cannot work out the name. */
static int bind_name_of(int rank)
{
    static const char purpose[] = "liveness";
    char text[sizeof purpose + sizeof rank];
    memcpy(text, purpose, sizeof purpose);
    memcpy(text + sizeof purpose, &rank, sizeof rank);
    struct mac digest = mac_compute(&this_job.secret, text, sizeof text);
    uint64_t number;
    memcpy(&number, digest.bytes, sizeof number);
    return abstract_socket_bind(SOCKET_RANK, number, 0);
}

int local_exit_start(void)
{
    if (bootstrap_can_relay() || this_job.size == 1)
        return 0;
    int descriptor = bind_name_of(this_job.rank);
    if (descriptor < 0)
        return fail(WEFT_ERR_OTHER, "cannot make a Unix socket (%m); raise `ulimit -n`");
    close_on_fork(descriptor);
    return 0;
}

/* The name is free in another network namespace too. Ranks that share memory have the same one. */
bool local_rank_has_exited(const struct weft_peer *peer)
{
    int descriptor = peer_shares_memory(peer) || peer->error ? bind_name_of(peer->process) : -1;
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}
