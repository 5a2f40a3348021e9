/* The plan of a two-phase access (io/two_phase.h): which bytes go to which aggregator in which
 * round. The ranks make it once, and need no further word from each other until the access ends. */
#pragma once

#include "io/disk.h"
#include "io/domain_request.h"

/* The send or receive arguments of an alltoallv of bytes. */
struct alltoallv_buffer {
    struct io_buffer bytes;
    int64_t *sizes, *starts; /* by rank */
};

/* One rank's request to this aggregator. */
struct io_client {
    int rank;
    struct domain_request rest; /* what is still to be moved, besides others' domains in between */
    struct domain_part next;    /* of no size if nothing is */
};

struct io_plan {
    struct io_access access;
    struct comm *comm;
    int64_t domain_size, first_domain;
    struct io_aggregators aggregators; /* the file's */
    int own_index;                     /* among them, or -1 */

    struct io_buffer parts; /* this rank's, each a struct domain_part, by rising domain */
    struct alltoallv_buffer descriptions, others_descriptions; /* until they are decoded */
    struct io_client *clients;                                 /* by rising rank */
    int client_count;
};

static inline int io_aggregator_index(const struct io_plan *plan, int64_t domain)
{
    return (int)(domain % plan->aggregators.count);
}

static inline int64_t io_round_of(const struct io_plan *plan, int64_t domain)
{
    return (domain - plan->first_domain) / plan->aggregators.count;
}

/* The plan starts as zeros, with its `access` and `comm`. Divides the access among the aggregators
 * and fills in `descriptions`. No rank accesses anything before `low`. Close the plan also if this
 * fails. */
int io_plan_open(struct io_plan *plan, int64_t low);
void io_plan_close(struct io_plan *plan);

/* Makes room for `others_descriptions`, once it has its sizes. */
int io_plan_allocate(struct io_plan *plan);

/* Makes the clients from `others_descriptions`. */
int io_plan_decode(struct io_plan *plan);

/* Finds the client's next part in this aggregator's domains. */
void io_client_advance(const struct io_plan *plan, struct io_client *client);
