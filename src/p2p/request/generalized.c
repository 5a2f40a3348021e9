/* Generalized requests, which the program itself completes. */
#include "p2p/calls.h"
#include "p2p/request/request.h"

#include <stdlib.h>

struct grequest_callbacks {
    struct query_callback query;
    struct free_callback free;
    struct cancel_callback cancel;
    void *extra_state;
};

static int cancel(struct request *request)
{
    const struct grequest_callbacks *user = request->state;
    return user->cancel.invoke
               ? user->cancel.invoke(user->cancel.function, user->extra_state, request->complete)
               : 0;
}

static void report(struct request *request)
{
    const struct grequest_callbacks *user = request->state;
    if (user->query.invoke)
        request->status.error =
            user->query.invoke(user->query.function, user->extra_state, &request->status);
}

static int dispose(struct request *request)
{
    const struct grequest_callbacks *user = request->state;
    return user->free.invoke ? user->free.invoke(user->free.function, user->extra_state) : 0;
}

static void release(struct request *request)
{
    free(request->state);
}

static const struct request_class generalized_class = {
    .cancel = cancel, .report = report, .dispose = dispose, .release = release};

int weft_grequest_start(struct query_callback query_fn, struct free_callback free_fn,
                        struct cancel_callback cancel_fn, void *extra_state,
                        struct request **request)
{
    struct grequest_callbacks *user = malloc(sizeof *user);
    *request = user ? request_create(&generalized_class, OBJECT_COMM, NULL) : NULL;
    if (!*request) {
        free(user);
        return fail_no_memory("a request");
    }
    *user = (struct grequest_callbacks){query_fn, free_fn, cancel_fn, extra_state};
    (*request)->state = user;
    return 0;
}

int weft_grequest_complete(struct request *request)
{
    if (request->class != &generalized_class || request->complete)
        return fail(WEFT_ERR_REQUEST, "the request is %s; give one from MPI_Grequest_start, once",
                    request->class != &generalized_class ? "not generalized" : "complete already");
    bool freed = request->freed;
    request->freed = false;
    request_complete(request, 0);
    progress.steps++;
    return freed ? weft_request_free(&request) : 0;
}
