/* What dynamic process management keeps for each remote process, in a table by process number
 * beside that of p2p/peer/peer.h. */
#pragma once

#include "dpm/job_key.h"
#include "p2p/peer/peer.h"

/* How far MPI_Comm_disconnect has come with a process; see dpm/disconnect_protocol.c. */
enum disconnect_state {
    DISCONNECT_IDLE,
    DISCONNECT_CANDIDATE,
    DISCONNECT_REQUESTED,
    DISCONNECT_AGREED,
    DISCONNECT_FIN_RECEIVED
};

struct dpm_process {
    struct job_public_key key; /* its job's */
    bool is_paired;            /* with this process; see dpm/connected.h */
    bool has_freed;            /* it has no communicator with this process */
    enum disconnect_state disconnect;
};

/* NULL for a process of this job. Valid until the next dpm_process_add. */
struct dpm_process *dpm_process_of(int process);

/* As process_add, for a process that is not known yet. */
int dpm_process_add(const struct weft_name *name, const void *address, size_t address_size,
                    const struct job_public_key *key, const struct secret *secret, int *process);

/* As process_forget. */
void dpm_process_forget(int process);
