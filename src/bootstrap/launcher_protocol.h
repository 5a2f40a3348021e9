/* What ranks, agents and the launcher say to each other. Each host has one agent, which starts the
 * host's ranks and serves them on an abstract Unix socket. The agents form a tree whose root is the
 * launcher, and pass each message along it. Messages between two parties keep their order. */
#pragma once

#include "base/mac.h"

enum { PROTOCOL_VERSION = 2, PROTOCOL_RANK_LIMIT = 1 << 20 };

/* Parties other than ranks, which go by their numbers. */
enum { PARTY_LAUNCHER = -1, PARTY_AGENTS = -2 };

enum message_type {
    /* From a rank. */
    MESSAGE_HELLO,     /* struct hello; the answer is WELCOME or TAKEN */
    MESSAGE_PUBLISH,   /* its card, which its agent keeps */
    MESSAGE_FETCH,     /* to a rank, whose agent answers with CARD */
    MESSAGE_BARRIER,   /* it has entered */
    MESSAGE_FINALIZED, /* int32_t: whether it may now exit */
    MESSAGE_ABORT,     /* int32_t: the job's exit status */

    /* From a rank to another, which gets it as it is. */
    MESSAGE_RELAY,

    /* To a rank. */
    MESSAGE_WELCOME, /* struct welcome, then with several hosts an int32_t per rank: its host */
    MESSAGE_TAKEN,   /* another process is that rank */
    MESSAGE_ADDRESS,
    MESSAGE_BARRIER_PASSED,

    /* From an agent to the launcher. */
    MESSAGE_STDOUT,
    MESSAGE_STDERR,
    MESSAGE_INPUT_WANTED,
    MESSAGE_VANISHED, /* the rank is gone without finalizing, and its ENDED follows soon */
    MESSAGE_ENDED,    /* struct ending */
    MESSAGE_SIGHTING, /* where the rank is; see launcher/agent/status_collector.h */
    MESSAGE_FAILURE,  /* int32_t: the job's exit status; then the reason */

    /* From the launcher to agents. */
    MESSAGE_INPUT,  /* for rank 0; empty at the end of the input */
    MESSAGE_SIGNAL, /* int32_t: a signal for every rank */
    MESSAGE_STOP,   /* as SIGNAL, and the job is ending */
    MESSAGE_CENSUS, /* int32_t: its number; the answers are SIGHTING */
    MESSAGE_HOLD,   /* int32_t: whether to leave the ranks' output unread for now */

    /* Between neighbours in the tree. */
    MESSAGE_JOB,       /* see job_encode */
    MESSAGE_DONE,      /* all ranks here and below have ended, and their output has been sent */
    MESSAGE_HEARTBEAT, /* uint64_t: how many bytes of messages its sender has received */
    MESSAGE_ADDRESSES, /* from an agent; see launcher/tree/reconnect.h */

    MESSAGE_FINDING, /* from a rank: a uint64_t key, then text; see bootstrap_tell_finding */

    /* In a job that outlives its ranks; see launcher/frontend/failure_detector.h. */
    MESSAGE_UNREACHABLE, /* from a rank; int32_t: the rank that it has lost contact with */
    MESSAGE_EXPEL,       /* to that rank, whose agent kills it; int32_t: whom it has lost */
    MESSAGE_HOSTS_LOST,  /* from an agent; two int32_t: a range of hosts; then the reason */
    MESSAGE_DEPARTURES,  /* to the agents, and from them to their ranks: struct departure, ... */

    MESSAGE_DEADLOCK, /* from a rank: as ABORT, after it has reported one */

    /* Keys and values, each with its terminator; see launcher/agent/pmi_server.h. From an agent to
     * the launcher, and from that to all agents before a barrier opens. */
    MESSAGE_PMI_VALUES,
    MESSAGE_END_OFFSPRING, /* to the agents; int32_t: a signal for the jobs that ranks spawned */

    MESSAGE_DISMISSED, /* to the agent below: its link is about to be closed on purpose */
};

/* Leads every message. */
struct envelope {
    uint32_t type;
    uint32_t size; /* of what follows */
    int32_t from, to;
};

struct hello {
    uint32_t version;
};

struct welcome {
    uint64_t job;
    struct secret secret;
    int32_t size, application, universe_size, host_count, local_rank, local_size;
    int32_t oversubscribed, fault_tolerant;
    int32_t first_cpu;     /* where an unbound rank should begin, or -1 */
    int32_t process_group; /* the one that the agent has tethered */
};

/* How far a rank has come with MPI. */
enum rank_phase { PHASE_OUTSIDE, PHASE_ACTIVE, PHASE_FINALIZED };

struct ending {
    int32_t wait_status;
    int32_t phase;
};

struct departure {
    int32_t rank, died;
};
