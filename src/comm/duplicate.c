#include "comm/duplicate.h"

#include "coll/coll.h"
#include "comm/calls.h"
#include "comm/construct.h"
#include "comm/properties.h"
#include "datatype/datatype.h"
#include "objects/attribute.h"
#include "objects/topology.h"
#include "p2p/request/request.h"

#include <assert.h>
#include <stdlib.h>

enum { ID_SIZE = sizeof(struct context_id) };

struct comm_duplication {
    struct comm *copy;
    int error;

    /* For MPI_Comm_idup. */
    struct comm *parent;
    struct request *request, *gathers[2];
    int unfinished;
    bool abandoned; /* the call has returned an error, so the request has nothing to report */

    struct context_id ids[]; /* the remote group's, and then those for copy->local */
};

static int begin(struct comm *parent, struct comm_duplication **result)
{
    size_t count = (size_t)parent->remote_size + (parent->inter ? parent->size : 0);
    struct comm_duplication *duplication = malloc(sizeof *duplication + count * ID_SIZE);
    if (!duplication)
        return fail_no_memory("a communicator");
    *duplication = (struct comm_duplication){.parent = parent};
    int error = comm_open(parent->errhandler, parent->inter, &duplication->copy);
    if (error) {
        free(duplication);
        return error;
    }
    comm_set_groups(duplication->copy, parent->group, parent->remote_group);
    *result = duplication;
    return 0;
}

/* Blocks if `request` is NULL. */
static int gather_ids(const struct comm *copy, struct comm *parent, struct context_id *ids,
                      struct request **request)
{
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    if (request)
        return weft_iallgather(&copy->context->id, ID_SIZE, bytes, ids, ID_SIZE, bytes, parent,
                               request);
    return weft_allgather(&copy->context->id, ID_SIZE, bytes, ids, ID_SIZE, bytes, parent);
}

static int gather(struct comm_duplication *duplication, bool blocking)
{
    struct comm *copy = duplication->copy, *parent = duplication->parent;
    TRY(gather_ids(copy, parent, duplication->ids, blocking ? NULL : &duplication->gathers[0]));
    if (!copy->inter)
        return 0;
    return gather_ids(copy->local, parent->local, duplication->ids + copy->remote_size,
                      blocking ? NULL : &duplication->gathers[1]);
}

static int set_contexts(const struct comm_duplication *duplication)
{
    struct comm *copy = duplication->copy;
    TRY(duplication->error);
    if (copy->inter)
        TRY(comm_set_contexts(copy->local, duplication->ids + copy->remote_size, ID_SIZE));
    return comm_set_contexts(copy, duplication->ids, ID_SIZE);
}

int comm_duplicate(struct comm *parent, struct comm **copy)
{
    struct comm_duplication *duplication;
    TRY(begin(parent, &duplication));
    duplication->error = gather(duplication, true);
    int error = comm_finish(duplication->copy, set_contexts(duplication), copy);
    free(duplication);
    return error;
}

/* This comes after the exchange has started, so that a callback that fails on one process does not
 * leave the others waiting. */
static int inherit(struct comm *copy, struct comm *parent, const struct info *hints)
{
    comm_apply_hints(copy, hints);
    copy->topology = parent->topology;
    if (copy->topology)
        copy->topology->references++;
    int error = attributes_copy(ATTRIBUTES_OF(OBJECT_COMM, parent), &copy->attributes);
    if (error)
        attributes_discard(ATTRIBUTES_OF(OBJECT_COMM, copy));
    return error;
}

int weft_comm_dup_with_info(struct comm *comm, struct info *info, struct comm **newcomm)
{
    struct comm *copy;
    TRY(comm_duplicate(comm, &copy));
    return comm_finish(copy, inherit(copy, comm, info), newcomm);
}

int weft_comm_dup(struct comm *comm, struct comm **newcomm)
{
    return weft_comm_dup_with_info(comm, NULL, newcomm);
}

static void release_duplication(struct request *request)
{
    struct comm_duplication *duplication = request->state;
    for (size_t i = 0; i < COUNT_OF(duplication->gathers); i++)
        if (duplication->gathers[i])
            request_destroy(duplication->gathers[i]);
    comm_release(duplication->copy);
    comm_release(duplication->parent);
    free(duplication);
}

static void count_down(struct comm_duplication *duplication, int error)
{
    assert(duplication->unfinished > 0);
    duplication->error = duplication->error ? duplication->error : error;
    if (--duplication->unfinished == 0)
        request_complete(duplication->request,
                         duplication->abandoned ? 0 : set_contexts(duplication));
}

static void gather_completed(struct request *request)
{
    count_down(request->buffer, request->status.error);
}

static void track_gather(struct comm_duplication *duplication, struct request *request)
{
    duplication->unfinished++;
    request->buffer = duplication; /* `state` is the collective's own */
    if (request->complete)
        gather_completed(request);
    else
        request->on_complete = gather_completed;
}

int weft_comm_idup_with_info(struct comm *comm, struct info *info, struct comm **newcomm,
                             struct request **request)
{
    static const struct request_class class = {.release = release_duplication};
    struct comm_duplication *duplication;
    TRY(begin(comm, &duplication));
    struct request *made = duplication->request =
        request_create(&class, OBJECT_COMM, &comm->object);
    if (!made) {
        comm_release(duplication->copy);
        free(duplication);
        return fail_no_memory("a request");
    }
    made->state = duplication;
    comm_retain(comm);

    duplication->unfinished = 1; /* this call itself */
    int error = gather(duplication, false);
    for (size_t i = 0; i < COUNT_OF(duplication->gathers); i++)
        if (duplication->gathers[i])
            track_gather(duplication, duplication->gathers[i]);
    if (!error)
        error = inherit(duplication->copy, comm, info);
    if (error) {
        duplication->abandoned = true;
        made->freed = true; /* it is destroyed when the gathers have completed */
        made->object.references = 0;
    } else {
        comm_retain(duplication->copy);
        *newcomm = duplication->copy;
        *request = made;
    }
    count_down(duplication, 0);
    return error;
}

int weft_comm_idup(struct comm *comm, struct comm **newcomm, struct request **request)
{
    return weft_comm_idup_with_info(comm, NULL, newcomm, request);
}
