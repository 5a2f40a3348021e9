/* What two processes tell each other at first contact, over an abstract Unix socket. The kernel
 * vouches for the user, so each sends one signed message, and there is no challenge.
 *
 * A greeting brings the sender's segment and doorbell as descriptors. Until it is read, they count
 * against a limit that all processes of the user share. So a greeting may also be bare, and only
 * say where under /proc they can be opened. */
#pragma once

#include "base/handshake.h"
#include "transport/transport.h"

#include <sys/types.h>

/* Where a process's things are in its segment. */
struct layout {
    uint64_t base_size; /* the mailbox, the shuttles and the pools */
    uint64_t ring_offset, ring_size;
    uint32_t cell_shift; /* a ring has 2 to this power of cells */
    uint32_t spare_size;
};

struct open_files {
    int32_t segment, doorbell;
    uint64_t device, inode; /* of the segment */
};

struct shm_greeting {
    uint32_t version;
    uint32_t number; /* the sender's for the receiver, which is its bit in the sender's mailbox */
    struct weft_name from;
    uint64_t to_socket; /* random, so a proof is of no use elsewhere */
    struct layout layout;
    struct mac proof;        /* of all the above */
    struct open_files files; /* all zeros unless it has been sent bare */
};

/* A greeting as it has arrived. */
struct shm_visit {
    struct shm_greeting greeting;
    pid_t pid;             /* 0 if it is not visible from here */
    int segment, doorbell; /* -1 if it is bare */
    bool truncated;        /* there was no room for them */
};

enum shm_hearing { SHM_HEARD_NOTHING, SHM_HEARD_GREETING, SHM_HEARD_END };

struct shm_endpoint;

/* Whether the other end of the connection belongs to this user. */
bool greeting_check_user(int connection, pid_t *pid);

void greeting_compose(const struct shm_endpoint *endpoint, struct shm_greeting *greeting);

/* These two leave the cause of a failure in errno. */
bool greeting_send(int connection, const struct shm_greeting *greeting);
bool greeting_send_bare(int connection, struct shm_greeting *greeting);

/* What is not a greeting from this user counts as the end. */
enum shm_hearing greeting_hear(int connection, struct shm_visit *visit);

bool greeting_is_genuine(const struct shm_greeting *greeting, uint64_t own_socket);

/* Opens the files of a bare greeting. Fails between containers, and for a sender that is not
 * dumpable. */
bool greeting_open_files(struct shm_visit *visit);

void greeting_close_files(struct shm_visit *visit);
