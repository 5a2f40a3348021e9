/* Streams and events. Work is done as late as the driver could do it: only once its own stream has
 * been asked about it a few times, or is waited for. */
#include "standin.h"

struct CUstream_st {
    struct object object;
    struct work *first, *last;
    uint64_t polls, queued, finished;
    CUstream older; /* in the list of all */
};

struct CUevent_st {
    struct object object;
    CUstream stream;
    uint64_t queued; /* on the stream, when it was recorded */
};

static CUstream newest_stream;

static CUstream stream_create(CUcontext context)
{
    CUstream stream = object_create(context, sizeof *stream);
    stream->older = newest_stream;
    return newest_stream = stream;
}

CUstream stream_resolve(CUstream stream)
{
    CUcontext context = current_context();
    if (stream && stream != CU_STREAM_LEGACY) {
        object_check_current(stream, "stream");
        return stream;
    }
    if (!context->legacy_stream)
        context->legacy_stream = stream_create(context);
    return context->legacy_stream;
}

void stream_add(CUstream stream, struct work *work)
{
    work->context = stream->object.context;
    work->due = stream->polls + (uint64_t)random_between(2, 4);
    work->known_id = newest_range_id;
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->queued++;
    totals.pending++;
}

static void run_first(CUstream stream)
{
    struct work *work = stream->first;
    stream->first = work->next;
    work->run(work);
    free(work);
    stream->finished++;
    totals.pending--;
}

void stream_finish(CUstream stream)
{
    while (stream->first)
        run_first(stream);
}

void streams_finish_all(CUcontext context)
{
    for (CUstream stream = newest_stream; stream; stream = stream->older)
        if (stream->object.context == context)
            stream_finish(stream);
}

void legacy_streams_finish(CUdevice device)
{
    for (CUstream stream = newest_stream; stream; stream = stream->older)
        if (stream->object.context->device == device &&
            stream->object.context->legacy_stream == stream)
            stream_finish(stream);
}

/* Asks about the stream's first `queued` pieces of work. Later ones stay undone. */
static CUresult poll_until(CUstream stream, uint64_t queued)
{
    stream->polls++;
    while (stream->finished < queued && stream->first->due <= stream->polls && !work_is_held())
        run_first(stream);
    return stream->finished < queued ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    if (flags != CU_STREAM_NON_BLOCKING)
        misuse("a stream without CU_STREAM_NON_BLOCKING would wait for the program's kernels");
    *stream = stream_create(current_context());
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    CALL(NEEDS_INIT);
    object_check(stream, "stream");
    stream_finish(stream);
    stream->object.context_id = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    stream = stream_resolve(stream);
    return poll_until(stream, stream->queued);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    call_waits();
    stream_finish(stream_resolve(stream));
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    if (flags & ~CU_EVENT_DISABLE_TIMING)
        return CUDA_ERROR_NOT_SUPPORTED;
    *event = object_create(current_context(), sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    CALL(NEEDS_INIT);
    object_check(event, "event");
    event->object.context_id = 0;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    stream = stream_resolve(stream);
    object_check(event, "event");
    if (event->object.context != stream->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    event->stream = stream;
    event->queued = stream->queued;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    CALL(NEEDS_INIT);
    object_check(event, "event");
    return event->stream ? poll_until(event->stream, event->queued) : CUDA_SUCCESS;
}
