/* The messages between ranks, agents and the front end of the native launcher. Each host has one
 * agent, which starts the host's ranks and serves them on an abstract Unix socket. The agents form
 * a tree whose root is the front end, and route each message along it. Messages between two parties
 * keep their order. */
#pragma once

#include "base/mac.h"

enum { LAUNCHER_PROTOCOL_VERSION = 6, JOB_RANK_LIMIT = 1 << 20 };

/* A party is a sender or receiver of messages: a rank, by its number, or one of these. */
enum { PARTY_FRONTEND = -1, PARTY_AGENTS = -2 };

enum launcher_message_type {
    /* From a rank. */
    LAUNCHER_MSG_HELLO,   /* struct launcher_hello; the answer is WELCOME or RANK_TAKEN */
    LAUNCHER_MSG_PUBLISH, /* its address, which its agent keeps, and sends with the next barrier */
    LAUNCHER_MSG_FETCH,   /* to a rank; an agent answers with ADDRESS, once there is one */
    LAUNCHER_MSG_BARRIER, /* it has entered, which its agent counts */
    LAUNCHER_MSG_FINALIZED, /* int32_t: whether it may now exit */
    LAUNCHER_MSG_ABORT,     /* int32_t: the job's exit status */

    /* From a rank to another, which gets it as it is. */
    LAUNCHER_MSG_RELAY,

    /* To a rank. */
    LAUNCHER_MSG_WELCOME,    /* struct launcher_welcome, with the host table or else the host map */
    LAUNCHER_MSG_RANK_TAKEN, /* another process is that rank */
    LAUNCHER_MSG_ADDRESS,
    LAUNCHER_MSG_BARRIER_PASSED, /* uint64_t, if it has brought addresses: the host table's size */

    /* From an agent to the front end. */
    LAUNCHER_MSG_STDOUT,
    LAUNCHER_MSG_STDERR,
    LAUNCHER_MSG_STDIN_REQUEST,
    LAUNCHER_MSG_DISCONNECTED, /* the rank is gone without finalizing; EXITED follows soon */
    LAUNCHER_MSG_EXITED,       /* struct rank_exit, ... */
    LAUNCHER_MSG_STATUS_REPLY, /* see launcher/agent/status_collector.h */
    LAUNCHER_MSG_FAILURE,      /* int32_t: the job's exit status; then the reason */

    /* From the front end to agents. */
    LAUNCHER_MSG_STDIN,        /* for rank 0; empty at the end of the input */
    LAUNCHER_MSG_SIGNAL,       /* int32_t: a signal for every rank */
    LAUNCHER_MSG_STOP,         /* as SIGNAL, and the job is ending */
    LAUNCHER_MSG_STATUS_QUERY, /* int32_t: its number; the answers are STATUS_REPLY */
    LAUNCHER_MSG_PAUSE_OUTPUT, /* int32_t: whether to leave the ranks' output unread for now */

    /* Between neighbours in the tree. */
    LAUNCHER_MSG_JOB,            /* see job_encode */
    LAUNCHER_MSG_DONE,           /* the subtree has ended, and its output is sent; as EXITED */
    LAUNCHER_MSG_HEARTBEAT,      /* uint64_t: how many bytes of messages its sender has received */
    LAUNCHER_MSG_HOST_ADDRESSES, /* from an agent; see launcher/tree/reconnect.h */

    LAUNCHER_MSG_CHECK_REPORT, /* from a rank: a uint64_t key, then text */
    LAUNCHER_MSG_WARNING,      /* from a rank: a topic, a zero byte, then text */

    /* In a job that outlives its ranks; see launcher/frontend/failure_detector.h. */
    LAUNCHER_MSG_UNREACHABLE, /* from a rank; int32_t: the rank that it has lost contact with */
    LAUNCHER_MSG_KILL_RANK,   /* to that rank, whose agent kills it; int32_t: whom it has lost */
    LAUNCHER_MSG_HOSTS_LOST,  /* from an agent: struct host_range, then the reason */
    LAUNCHER_MSG_EXIT_EVENTS, /* to agents and their ranks: struct rank_exit_event, ... */

    LAUNCHER_MSG_DEADLOCK, /* from a rank: as ABORT, after it has reported one */

    /* Keys and values, each with its terminator; see launcher/agent/pmi_server.h. From an agent to
     * the front end, and from that to all agents before a barrier opens. */
    LAUNCHER_MSG_PMI_VALUES,
    LAUNCHER_MSG_SIGNAL_SPAWNED, /* to agents; int32_t: a signal for spawned jobs */

    LAUNCHER_MSG_SHUTDOWN, /* to a child: its channel is about to be closed on purpose */

    LAUNCHER_MSG_BARRIER_STATE, /* to the parent; int32_t: the subtree's enum barrier_state */

    /* Ahead of a barrier's BARRIER_FULL and BARRIER_PASSED: the records of bootstrap/host_table.h.
     * A message to the parent has whole records, and those to all agents are cut anywhere. */
    LAUNCHER_MSG_ADDRESSES,

    /* Between agents, in the names of any of their ranks. The request has a uint32_t: how many
     * records the last answer had. The answer comes when there are more, and has all of them. An
     * empty address there means that FETCH has to be used. */
    LAUNCHER_MSG_FETCH_HOST,
    LAUNCHER_MSG_HOST_RECORDS,

    /* Likewise between an agent and the front end; see bootstrap/deadlock_protocol.h. */
    LAUNCHER_MSG_EXIT_LIST_QUERY, /* uint32_t: how much of the list the agent has */
    LAUNCHER_MSG_EXIT_LIST,       /* int32_t, ...: the rest, once there is any */

    LAUNCHER_MSG_RELAY_TO_ALL, /* from a rank to the front end; every rank gets it as RELAY */

    LAUNCHER_MSG_SLOTS, /* between a spawned job and its parents; see launcher/agent/slot_relay.h */

    LAUNCHER_MSG_PROFILE_RECORD, /* int32_t: a rank's descriptor; its agent answers with no body */
    LAUNCHER_MSG_PROFILE_PART,   /* to the front end; see launcher/agent/profile_records.h */

    LAUNCHER_MSG_CRASH_REPORT, /* from a rank; see diagnostics/crash_protocol.h */
    LAUNCHER_MSG_STACK_QUERY,  /* to agents; see launcher/agent/stack_collector.h */
    LAUNCHER_MSG_STACK_REPLY,
};

/* Leads every message. */
struct launcher_header {
    uint32_t type;
    uint32_t size; /* of what follows */
    int32_t from, to;
};

struct launcher_hello {
    uint32_t version;
};

struct launcher_welcome {
    uint64_t job;
    struct secret secret;
    int32_t size, application, universe_size, host_count, local_rank, local_size;
    int32_t oversubscribed, fault_tolerant;
    int32_t first_cpu;     /* where an unbound rank should begin, or -1 */
    int32_t process_group; /* the one that dies with the agent */
};

/* How far a rank has come with MPI. */
enum rank_phase { RANK_PHASE_UNINITIALIZED, RANK_PHASE_ACTIVE, RANK_PHASE_FINALIZED };

/* Whether none, some or all of a subtree's live ranks are in the barrier. */
enum barrier_state { BARRIER_EMPTY, BARRIER_PARTIAL, BARRIER_FULL, BARRIER_STATE_COUNT };

struct rank_exit {
    int32_t rank;
    int32_t wait_status;
    int32_t phase;
};

struct rank_exit_event {
    int32_t rank, died;
};

/* From `first` up to, not including, `end`. */
struct host_range {
    int32_t first, end;
};
