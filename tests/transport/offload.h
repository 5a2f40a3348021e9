/* With TEST_OFFLOAD set, the initiator of an access does the work of the target's NIC, so that the
 * target may be stopped. It goes by virtual addresses, and so pins nothing. With the value
 * `accesses`, that NIC has no atomics, and keeps short puts back until a get follows them. */
#pragma once

#include "test.h"

#include <sys/types.h>

/* Reads the setting, and lets the job's other processes in. */
bool offload_start(void);

/* What the setting means for an endpoint. */
uint32_t offload_traits(void);

/* Between this process and another. False if the memory is not there. */
bool offload_read(pid_t process, uint64_t remote, void *local, size_t size);
bool offload_write(pid_t process, uint64_t remote, const void *local, size_t size);

/* Excludes others' atomics on that rail of the process, and nothing else, until the descriptor is
 * closed. */
int offload_lock_rail(pid_t process, uint32_t rail);
