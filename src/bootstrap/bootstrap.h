/* A process's rank and job, the exchange of addresses, and the job's barrier and abort. This is one
 * interface over the native launcher, PMI, PMIx and a singleton. */
#pragma once

#include "base/compiler.h"
#include "base/mac.h"

/* The most bytes in an address, which is what a process publishes so that others can reach it. */
enum { PUBLISHED_ADDRESS_LIMIT = 8192 };

/* Valid after bootstrap_start. */
extern struct this_job {
    uint64_t id; /* random, and the same on all ranks */
    struct secret secret;
    int rank, size;
    int application;   /* MPI_APPNUM */
    int universe_size; /* MPI_UNIVERSE_SIZE */
    int host_count;
    int local_rank, local_size; /* among this job's ranks on this host */
    bool oversubscribed;        /* the local ranks outnumber their CPUs or their cgroup's quota */
    bool all_published;         /* a barrier has shown that every rank has published its address */
    bool fault_tolerant;        /* the job goes on when a rank dies; see bootstrap/liveness.h */
    uint32_t barriers;          /* that this rank has entered */
} this_job;

/* Finds the launcher, or makes this process a job of one. */
int bootstrap_start(void);

/* Raises the limit on open files, as a rank holds a few for each peer that it talks to. */
void bootstrap_raise_file_limit(int count);

/* Which host a rank of this job runs on, from 0 to host_count - 1. Needs no communication. */
int bootstrap_host_of(int rank);

/* Publishes this process's address. Under an external launcher it waits until every rank has done
 * so, and sets this_job.all_published. Under the native one it returns at once. */
int bootstrap_publish(const void *address, size_t size);

/* Gives the address of a rank of this job if that is at hand. Otherwise it asks the launcher, and
 * never waits: look again when the hook has run for that rank, which is after the rank has
 * published its address or has gone. The hook runs inside any other call here, so it may only take
 * note. Fails if the rank is known to have gone. */
int bootstrap_lookup(int rank, uint8_t address[PUBLISHED_ADDRESS_LIMIT], size_t *size, bool *found);
extern void (*bootstrap_address_handler)(int rank);

/* A barrier over the job that leaves the caller free to make progress: enter it, then ask. */
int bootstrap_barrier_enter(void);
bool bootstrap_barrier_passed(void);

/* The native launcher carries short out-of-band messages between ranks. One for a rank that has not
 * started, or has ended, is dropped. The hook runs inside any other call here, so it may only store
 * them. */
enum { BOOTSTRAP_RELAY_LIMIT = PUBLISHED_ADDRESS_LIMIT };
bool bootstrap_can_relay(void);
void bootstrap_relay(int rank, const void *bytes, size_t size);
void bootstrap_relay_to_all(const void *bytes, size_t size); /* this rank gets it too */
extern void (*bootstrap_relay_handler)(int rank, const void *bytes, size_t size);

/* Becomes readable when bootstrap_poll has something to do; -1 if it never has. */
int bootstrap_descriptor(void);

/* Handles the launcher's messages without blocking, and says whether there were any. */
bool bootstrap_poll(void);

/* Tells the launcher whether an exit would now be a failure. It would from bootstrap_start on; the
 * library calls this when its last session ends, and when a new one begins. */
void bootstrap_set_finalized(bool finalized);

enum { BOOTSTRAP_CHECK_REPORT_LIMIT = 1500, EXIT_CHECK_FAILED = 66 };

/* Sends a report of `--check` to the launcher, which prints one for each key, and makes the job's
 * exit status show that there were some. False if this launcher cannot. */
bool bootstrap_send_check_report(uint64_t key, const char *text);

/* Prints a warning, unless a rank of the job has given one on this topic. False if this launcher
 * cannot. */
bool bootstrap_send_warning(const char *topic, const char *text);

/* Lets the launcher map this rank's diagnostics/profile/record.h, if it is one that can. The
 * descriptor has to stay open. */
void bootstrap_share_profile(int descriptor);

/* Sends mpiexec the report of this rank's death. Async-signal-safe. */
void bootstrap_send_crash_report(const char *text, size_t size);

/* Ends the whole job with this exit status. The reason has been printed. Works at any time. */
_Noreturn void bootstrap_abort(int status);

/* The same with status 1 after the report of a deadlock, for which this rank is not to blame. */
_Noreturn void bootstrap_end_deadlocked(void);
