/* A schedule runs a plan over point-to-point messages: to its end at once, or in the background,
 * once or many times. */
#pragma once

#include "coll/plan.h"
#include "coll/tag_window.h"
#include "objects/comm.h"
#include "p2p/request/request.h"

struct schedule {
    struct plan plan;
    struct comm *comm;
    int tag, local_tag;        /* the second is for an intercommunicator's own group */
    uint64_t hash, local_hash; /* of the arguments; see coll/mismatch/digest.h */

    /* The rest is private to schedule.c. */
    struct reusable_buffer scratch, transfers;
    int next_step;
    int started, unfinished; /* transfers since the last wait */
    int error;               /* the first */
    bool abandoned;          /* by an error after which the remaining steps make no sense */
    bool cancelled;          /* its open transfers have been cancelled */
    bool parked;             /* in the background, and only a transfer's end will resume it */
    bool is_persistent;
    struct tag_window_entry entries[2]; /* one for each tag; unused if persistent */
    struct request *request;
    struct task task;
    void *pool_link;
};

/* NULL when memory has run out. The caller sets the tags (from the latest sequence numbers) and
 * the hashes, fills the plan, and passes the schedule to one of the next two, which own it from
 * then on. */
struct schedule *schedule_create(struct comm *comm, struct op *op);

int schedule_run(struct schedule *schedule);

/* A request that is not persistent is started. */
int schedule_request(struct schedule *schedule, bool persistent, struct request **request);

/* Fails the schedule that has started this send or receive. Touches no queue until it resumes. */
void schedule_abandon(struct request *transfer, int error);
