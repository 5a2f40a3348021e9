/* Meeting and leaving peers. Each side connects once to the other's socket and leaves a greeting,
 * which the kernel keeps until it is accepted (caller.c, listener.c).
 *
 * Within a job, the caller of a greeting with descriptors hangs up at once. Otherwise it stays on
 * the connection, where the callee answers with single bytes. Between jobs both connections last
 * until both sides have disconnected, so one that ends earlier tells of a death. */
#pragma once

#include "base/list.h"
#include "transport/shm/greeting.h"

#include <sys/un.h>

enum shm_answer {
    SHM_SEND_FILES = 1, /* those of a bare greeting cannot be opened */
    SHM_WELCOME,        /* to a bare greeting */
    SHM_REFUSED,        /* the caller is not known yet, or its old endpoint is still in use */
    SHM_GOODBYE,        /* the callee has disconnected, and no longer uses the caller's segment */
};

struct shm_contact {
    struct list link; /* among those of all endpoints, also disconnected ones */
    struct shm_greeting greeting;
    int outgoing, incoming; /* connections, or -1 */
    int refusals;
    int64_t retry_at;
    bool in_flight;          /* our greeting has descriptors, and was unread when we last looked */
    bool bare;               /* it has none, and the peer may still need us to send the files */
    bool files_owed;         /* it has asked for them */
    bool holding;            /* see `hold` in transport.h */
    bool said_goodbye, gone; /* the peer */
    bool disconnected;       /* this side */
};

/* caller.c */
void caller_start(struct shm_endpoint *endpoint);
/* Tries again what had to be put off, and says whether anything came of it. */
bool callers_retry(void);
/* Says whether the descriptor is a caller's, and if so, takes its news. */
bool caller_hear(int descriptor);
void caller_knock(struct shm_endpoint *endpoint);
bool callers_flush(void);
/* Frees the endpoint, or keeps what the peer may still use until that has disconnected too. */
void caller_disconnect(struct shm_endpoint *endpoint);
/* Gives the connection to a disconnected endpoint that still expects this process's greeting. */
bool callers_adopt(const struct weft_name *name, int connection);
void callers_stop(void);

/* listener.c */
bool contact_start(uint64_t *socket_id);
void contact_stop(void);
int contact_descriptor(void);
bool contact_listen(void);
void contact_listen_if_greeted(void);
int contact_socket(void);
struct sockaddr_un contact_socket_name(uint64_t id);
bool contact_watch(int descriptor);
/* Does nothing if the descriptor is -1, which it is afterwards. */
void contact_close(int *descriptor);
bool contact_answer(int connection, enum shm_answer answer);
