/* Which transports there are, which of them this process uses, and which one reaches a peer. */
#pragma once

#include "transport/transport.h"

enum { TRANSPORT_LIMIT = 16, TRANSPORT_NAME_SIZE = 32 };

struct transport_entry {
    char name[TRANSPORT_NAME_SIZE];
    const struct weft_transport *transport; /* NULL if it is a plug-in that was not loaded */
    bool usable;
    bool failed_to_start;          /* though it suits this job */
    char reason[WEFT_REASON_SIZE]; /* why not */
};

extern struct transport_registry {
    struct transport_entry entries[TRANSPORT_LIMIT];
    int entry_count;
    const struct weft_transport *active[TRANSPORT_LIMIT]; /* by falling priority */
    int active_count;
    /* Bits by index in `active`, for transports that only a slow-path poll need ask: they have
     * no endpoint yet, and would notice a first frame in no other poll. */
    uint32_t inactive;
    struct weft_presence (*presence)(struct weft_peer *peer, bool ask); /* set by a higher layer */
} transports;

/* Fills in the host's `parameter` and `warn`, then opens and initialises the transports that the
 * `transports` parameter names, or else all built-in ones and plug-ins. One that is unusable is no
 * error here: see its entry. */
void transports_open(struct weft_host *host);
void transports_close(void);

/* Whether a transport asked, as it started, to be polled while the program computes. */
bool transports_need_idle_polls(void);

/* Refuses to go on without a transport that the user named. */
int transports_check_requested(void);

/* Writes the address that a rank publishes, which holds those of all its transports. */
int transports_write_address(void *addresses, size_t room, size_t *size);

/* The endpoints of the best transport that reaches the process with these addresses. Finding none
 * is an error here only if a transport failed to start, which is then the likely cause. */
int transports_reach(struct weft_peer *peer, const struct weft_name *name, const void *addresses,
                     size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT], int *count);
