/* Ports. A port listens on an abstract Unix socket and, if the tcp transport is in use, on the
 * network. Its name holds its addresses and a secret, which both sides prove that they know. */
#pragma once

#include "base/mac.h"
#include "dpm/leader_socket.h"

enum { PORT_NAME_SIZE = 256 }; /* MPI_MAX_PORT_NAME of MPICH's ABI, the smallest */

int port_open(char name[PORT_NAME_SIZE]);
int port_close(const char *name);

/* From now on clients must know this key, and the name alone admits nobody. */
int port_set_key(const char *name, const struct secret *key);

/* So many seconds from now; 0 means no limit. */
int64_t port_deadline(int64_t seconds);

/* If there is an `abandoned`, the wait ends once that is true. */
int port_accept(const char *name, int64_t deadline, const _Atomic bool *abandoned,
                struct leader_socket *channel);

/* `key` is NULL unless the port has been given one. */
int port_connect(const char *name, const struct secret *key, int64_t deadline,
                 struct leader_socket *channel);

void ports_close_all(void);
