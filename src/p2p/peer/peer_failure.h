/* Handling the failure of a peer. peer_fail and the listeners are in p2p/am/active_message.h. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "p2p/am/active_message.h"

/* The class of the error that a lost peer gives. */
static inline int peer_failure_class(void)
{
    return this_job.fault_tolerant ? WEFT_ERR_PROC_FAILED : WEFT_ERR_PROC_ABORTED;
}

void failure_from_transport(struct weft_peer *peer, const char *reason);

/* Closes the connection to a process of another job, which is then as before first contact. If it
 * has failed, its `failure_task` must have run. Communicators that held it at an earlier call are
 * gone. */
void peer_close(struct weft_peer *peer);

/* No launcher tells of the death of another job. Seeing it takes a connection, which this makes. */
int process_monitor(int process);

/* Set by comm. Sends the first frame to a process that is monitored. */
extern void (*process_announce_monitoring)(int process);

/* The error of the process with this number, if it has failed. */
static inline int process_error(int process)
{
    const struct weft_peer *peer = processes.peers[process];
    return peer ? peer->error : 0;
}
