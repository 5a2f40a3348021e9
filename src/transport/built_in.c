#include "transport/built_in.h"

#include "bootstrap/bootstrap.h"

#include <sys/socket.h>
#include <unistd.h>

extern const struct weft_transport self_transport, shm_transport, tcp_transport;

/* Shared memory is soon in use, so it is polled from the start. */
const struct built_in_transport built_in_transports[] = {
    {&self_transport, true}, {&shm_transport, false}, {&tcp_transport, true}, {NULL, false}};

void transport_abort_job(void)
{
    bootstrap_abort(1);
}

/* Our parent may be a wrapper that has started only us. PMIx gives no socket to ask. */
pid_t transport_launcher_pid(void)
{
    struct ucred other = {0};
    getsockopt(bootstrap_descriptor(), SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    return other.pid > 0 ? other.pid : getppid();
}
