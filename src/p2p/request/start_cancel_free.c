/* Starting, cancelling and freeing requests of any kind. */
#include "p2p/calls.h"
#include "p2p/cancel.h"
#include "p2p/request/operation.h"

static int blame_if(int error, struct request *request)
{
    if (error)
        request_set_error_source(request);
    return error;
}

static int start(struct request *request)
{
    if (!request->class->start)
        return fail(WEFT_ERR_REQUEST,
                    "the request is not persistent; only one from an _init call can be started");
    if (!request->inactive)
        return fail(WEFT_ERR_REQUEST, "the request is still active; wait for it first");
    request->inactive = request->complete = false;
    request->status = (struct status){.source = WEFT_ANY_SOURCE, .tag = WEFT_ANY_TAG};
    int error = request->class->start(request);
    if (error && operation_keep_error(request, error))
        return 0;
    request->inactive = error != 0;
    return error;
}

int weft_start(struct request **request)
{
    return blame_if(start(*request), *request);
}

int weft_startall(int count, struct request **array_of_requests)
{
    for (int i = 0; i < count; i++)
        TRY(weft_start(&array_of_requests[i]));
    return 0;
}

static int cancel(struct request *request)
{
    if (request->inactive)
        return fail(WEFT_ERR_REQUEST, "the request is not active; start it before cancelling it");
    return request->class->cancel ? request->class->cancel(request) : 0;
}

int weft_cancel(struct request **request)
{
    return blame_if(cancel(*request), *request);
}

int weft_request_free(struct request **handle)
{
    struct request *request = *handle;
    *handle = NULL;
    p2p_cancel_if_refused(request);
    if (!request->complete && !request->inactive) {
        request->freed = true;
        /* The handle of a generalized request is still needed, to complete it. */
        if (!request->class->dispose)
            request->object.references = 0;
        return 0;
    }
    int error = request->inactive ? 0 : request->status.error;
    error = blame_if(request->class->dispose ? request->class->dispose(request) : error, request);
    request_destroy_or_keep(request);
    return error;
}
