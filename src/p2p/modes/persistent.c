/* Requests that keep their arguments: the persistent ones, and buffered sends. */
#include "p2p/calls.h"
#include "p2p/modes/buffered.h"
#include "p2p/request/operation.h"

static int64_t count_of(const struct request *request)
{
    return request->type->size ? request->size / request->type->size : 0;
}

static int start_send_with(struct request *request, unsigned flags)
{
    TRY(p2p_start_send(request->buffer, count_of(request), request->type, request->rank,
                       request->tag, request->comm, CHANNEL_USER, flags, request));
    request_detach(request);
    return 0;
}

static int start_send(struct request *request)
{
    return start_send_with(request, SEND_MORE);
}

static int start_synchronous(struct request *request)
{
    return start_send_with(request, SEND_SYNCHRONOUS);
}

static int start_receive(struct request *request)
{
    TRY(p2p_start_receive(request->buffer, count_of(request), request->type, request->rank,
                          request->tag, request->comm, CHANNEL_USER, request));
    request_detach(request);
    return 0;
}

static void release_buffered(struct request *request)
{
    buffered_unlink_request(request);
    operation_release(request);
}

static const struct request_class send_class = {.start = start_send,
                                                .cancel = p2p_cancel_send,
                                                .release = operation_release},
                                  synchronous_class = {.start = start_synchronous,
                                                       .cancel = p2p_cancel_send,
                                                       .release = operation_release},
                                  receive_class = {.start = start_receive,
                                                   .cancel = p2p_cancel_receive,
                                                   .release = operation_release},
                                  buffered_class = {.start = buffered_start,
                                                    .cancel = buffered_cancel,
                                                    .release = release_buffered},
                                  buffered_once_class = {.cancel = buffered_cancel,
                                                         .release = release_buffered};

static int create(const struct request_class *class, const void *buffer, int64_t count,
                  struct datatype *type, int rank, int tag, struct comm *comm,
                  struct request **result)
{
    int64_t size;
    TRY(message_size(count, type, &size));
    /* One attached buffer serves all VCIs. */
    struct request_pool *pool =
        class->release == release_buffered ? &global_requests : &messaging_of(comm)->requests;
    TRY(operation_create_in(pool, class, comm, type, result));
    struct request *request = *result;
    request->inactive = class->start != NULL;
    request->state = NULL;
    request->buffer = (void *)buffer;
    request->size = size;
    request->rank = rank;
    request->tag = tag;
    return 0;
}

int weft_send_init(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                   struct comm *comm, struct request **request)
{
    return create(&send_class, buf, count, datatype, dest, tag, comm, request);
}

int weft_ssend_init(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                    struct comm *comm, struct request **request)
{
    return create(&synchronous_class, buf, count, datatype, dest, tag, comm, request);
}

int weft_bsend_init(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                    struct comm *comm, struct request **request)
{
    return create(&buffered_class, buf, count, datatype, dest, tag, comm, request);
}

int weft_recv_init(void *buf, int64_t count, struct datatype *datatype, int source, int tag,
                   struct comm *comm, struct request **request)
{
    return create(&receive_class, buf, count, datatype, source, tag, comm, request);
}

int weft_ibsend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                struct comm *comm, struct request **result)
{
    struct request *request;
    TRY(create(&buffered_once_class, buf, count, datatype, dest, tag, comm, &request));
    return operation_return_request(request, buffered_start(request), result);
}

int weft_bsend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
               struct comm *comm)
{
    int64_t size;
    TRY(message_size(count, datatype, &size));
    if (buffered_needs_no_copy(buf, size, dest, comm))
        return weft_send(buf, count, datatype, dest, tag, comm);
    vcis_switch(ALL_VCIS);
    struct request *request;
    TRY(weft_ibsend(buf, count, datatype, dest, tag, comm, &request));
    int error = request->status.error;
    request_destroy(request);
    return error;
}
