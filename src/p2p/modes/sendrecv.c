/* The send-receive calls. They begin with the lock of the receive's VCI. */
#include "accelerator/copy.h"
#include "accelerator/staging.h"
#include "p2p/calls.h"
#include "p2p/matching/message_metadata.h"
#include "p2p/request/operation.h"
#include "p2p/send.h"
#include "p2p/spread.h"

#include <stdlib.h>

struct sendrecv_side {
    void *buffer;
    int64_t count;
    struct datatype *type;
    int rank, tag;
};

struct sendrecv {
    struct request send, receive;
    struct request *parent; /* in the nonblocking forms */
    struct datatype *send_type;
    /* In the forms that replace the data to send, one of these has a copy of it. */
    struct staging_block *device_copy;
    char copy[];
};

static void prepare(struct request *part, struct sendrecv *sendrecv,
                    void (*on_complete)(struct request *))
{
    request_prepare(part);
    part->on_complete = on_complete;
    part->state = sendrecv;
}

/* With the receive posted, a send to self is one copy, and nothing is packed. */
static NOINLINE void start_with_self(struct sendrecv *sendrecv, struct sendrecv_side out,
                                     struct sendrecv_side in, struct comm *to, struct comm *from)
{
    int error = p2p_start_receive(in.buffer, in.count, in.type, in.rank, in.tag, from, CHANNEL_USER,
                                  &sendrecv->receive);
    if (error)
        request_complete(&sendrecv->receive, error);
    error = p2p_start_send(out.buffer, out.count, out.type, out.rank, out.tag, to, CHANNEL_USER, 0,
                           &sendrecv->send);
    if (error && !sendrecv->receive.complete)
        p2p_cancel_receive(&sendrecv->receive);
    if (error)
        request_complete(&sendrecv->send, error);
}

/* A message that cannot start completes with its error. */
static ALWAYS_INLINE int start_sending(struct sendrecv *sendrecv, struct sendrecv_side out,
                                       struct comm *to)
{
    int error = p2p_start_send(out.buffer, out.count, out.type, out.rank, out.tag, to, CHANNEL_USER,
                               0, &sendrecv->send);
    if (UNLIKELY(error))
        request_complete(&sendrecv->send, error);
    return error;
}

/* `error` is that of the send. The source may be waiting even if the destination has failed. */
static ALWAYS_INLINE void start_receiving(struct sendrecv *sendrecv, struct sendrecv_side in,
                                          struct comm *from, int error)
{
    if (LIKELY(!error) || is_ft_error(error))
        error = p2p_start_receive(in.buffer, in.count, in.type, in.rank, in.tag, from, CHANNEL_USER,
                                  &sendrecv->receive);
    if (UNLIKELY(error))
        request_complete(&sendrecv->receive, error);
}

/* The send goes first, since the peer may be waiting for it; no poll comes between the two. */
static ALWAYS_INLINE void start(struct sendrecv *sendrecv, struct sendrecv_side out,
                                struct sendrecv_side in, struct comm *comm,
                                void (*on_complete)(struct request *))
{
    struct comm *to = comm, *from = comm;
    if (UNLIKELY(comm->spread)) { /* the entry point has refused wildcards */
        (void)spread_select(&to, out.rank, out.tag);
        (void)spread_select(&from, in.rank, in.tag);
    }
    prepare(&sendrecv->send, sendrecv, on_complete);
    prepare(&sendrecv->receive, sendrecv, on_complete);
    if (UNLIKELY(out.rank == comm->rank) && in.rank == out.rank && !comm->inter) {
        start_with_self(sendrecv, out, in, to, from);
        return;
    }
    start_receiving(sendrecv, in, from, start_sending(sendrecv, out, to));
}

static int error_of(const struct sendrecv *sendrecv)
{
    int error = sendrecv->receive.status.error;
    return error ? error : sendrecv->send.status.error;
}

/* For two messages on different parts. It holds one VCI at a time, unless the send has to wait and
 * so needs polls too. A part's references are counted under the lock of its own VCI. */
static NOINLINE int exchange_on_two_parts(struct sendrecv_side out, struct sendrecv_side in,
                                          struct comm *comm, struct status *status)
{
    struct sendrecv sendrecv;
    struct comm *to = comm, *from = comm;
    TRY(spread_select(&to, out.rank, out.tag));
    TRY(spread_select(&from, in.rank, in.tag));
    prepare(&sendrecv.send, &sendrecv, NULL);
    prepare(&sendrecv.receive, &sendrecv, NULL);
    comm_retain(from);
    datatype_retain(out.type);
    datatype_retain(in.type);

    vcis_switch(vci_bit(to->vci));
    comm_retain(to);
    int error = start_sending(&sendrecv, out, to);
    bool send_waits = !sendrecv.send.complete;
    if (!send_waits) {
        request_wait(&sendrecv.send); /* for frames that the transport holds back */
        comm_release(to);
    }

    vcis_switch(vci_bit(from->vci) | (send_waits ? vci_bit(to->vci) : 0));
    start_receiving(&sendrecv, in, from, error);
    request_wait(&sendrecv.receive);
    if (send_waits) {
        request_wait(&sendrecv.send);
        comm_release(to);
    }
    datatype_release(in.type);
    datatype_release(out.type);
    comm_release(from);
    *status = sendrecv.receive.status;
    return error_of(&sendrecv);
}

int weft_sendrecv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest,
                  int sendtag, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                  int source, int recvtag, struct comm *comm, struct status *status)
{
    struct sendrecv_side out = {(void *)sendbuf, sendcount, sendtype, dest, sendtag},
                         in = {recvbuf, recvcount, recvtype, source, recvtag};
    if (UNLIKELY(comm->spread))
        return exchange_on_two_parts(out, in, comm, status);
    struct sendrecv sendrecv;
    start(&sendrecv, out, in, comm, NULL);
    datatype_retain(sendtype);
    operation_wait(&sendrecv.receive, recvtype, comm);
    request_wait(&sendrecv.send);
    datatype_release(sendtype);
    *status = sendrecv.receive.status;
    return error_of(&sendrecv);
}

static void part_completed(struct request *part)
{
    struct sendrecv *sendrecv = part->state;
    if (sendrecv->send.complete && sendrecv->receive.complete) {
        sendrecv->parent->status = sendrecv->receive.status;
        request_complete(sendrecv->parent, error_of(sendrecv));
    }
}

static void release(struct request *request)
{
    struct sendrecv *sendrecv = request->state;
    datatype_release(sendrecv->send_type);
    staging_give(sendrecv->device_copy);
    free(sendrecv);
    operation_release(request);
}

static const struct request_class sendrecv_class = {.release = release};

static int create(int64_t copy_size, struct sendrecv **sendrecv)
{
    *sendrecv = malloc(sizeof **sendrecv + (size_t)copy_size);
    if (!*sendrecv)
        return fail_no_memory("a send-receive");
    (*sendrecv)->device_copy = NULL;
    return 0;
}

/* Makes `out` stand for the copy, which is on the buffer's device if that has room. */
static int create_with_copy(struct sendrecv_side *out, int64_t size, struct sendrecv **sendrecv)
{
    struct staging_block *block = NULL;
    if (UNLIKELY(is_on_device(out->buffer)))
        (void)staging_take(device_of(out->buffer), STAGING_ON_DEVICE, (size_t)size, &block);
    int error = create(block ? 0 : size, sendrecv);
    char *copy = error ? NULL : block ? block->start : (*sendrecv)->copy;
    if (!error)
        error = device_copy_and_wait((struct typed_data){out->type, out->buffer, 0},
                                     typed_bytes(copy), size);
    if (error) {
        staging_give(block);
        free(*sendrecv);
        return error;
    }
    if (UNLIKELY(is_on_device(out->buffer)))
        metadata_resume_send();
    (*sendrecv)->device_copy = block;
    *out = (struct sendrecv_side){copy, size, datatype_predefined(WEFT_BYTE), out->rank, out->tag};
    return 0;
}

static int start_nonblocking(struct sendrecv_side out, struct sendrecv_side in, bool replace,
                             struct comm *comm, struct request **result)
{
    int64_t copy_size = 0;
    if (comm->spread) /* one request stands for messages on two VCIs */
        vcis_switch(ALL_VCIS);
    if (replace)
        TRY(message_size(out.count, out.type, &copy_size));
    replace = replace && !send_completes_at_once(out.buffer, copy_size, out.rank, comm);
    struct sendrecv *sendrecv;
    TRY(replace ? create_with_copy(&out, copy_size, &sendrecv) : create(0, &sendrecv));
    struct request_pool *pool = comm->spread ? &global_requests : &messaging_of(comm)->requests;
    int error = operation_create_in(pool, &sendrecv_class, comm, in.type, &sendrecv->parent);
    if (error) {
        staging_give(sendrecv->device_copy);
        free(sendrecv);
        return error;
    }
    if (comm->spread)
        request_pin_vcis(sendrecv->parent);
    sendrecv->parent->state = sendrecv;
    sendrecv->send_type = out.type;
    datatype_retain(out.type);
    start(sendrecv, out, in, comm, part_completed);
    return operation_return_request(sendrecv->parent, 0, result);
}

int weft_isendrecv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest,
                   int sendtag, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                   int source, int recvtag, struct comm *comm, struct request **request)
{
    return start_nonblocking(
        (struct sendrecv_side){(void *)sendbuf, sendcount, sendtype, dest, sendtag},
        (struct sendrecv_side){recvbuf, recvcount, recvtype, source, recvtag}, false, comm,
        request);
}

int weft_isendrecv_replace(void *buf, int64_t count, struct datatype *datatype, int dest,
                           int sendtag, int source, int recvtag, struct comm *comm,
                           struct request **request)
{
    return start_nonblocking((struct sendrecv_side){buf, count, datatype, dest, sendtag},
                             (struct sendrecv_side){buf, count, datatype, source, recvtag}, true,
                             comm, request);
}

int weft_sendrecv_replace(void *buf, int64_t count, struct datatype *datatype, int dest,
                          int sendtag, int source, int recvtag, struct comm *comm,
                          struct status *status)
{
    int64_t size;
    TRY(message_size(count, datatype, &size));
    if (send_completes_at_once(buf, size, dest, comm))
        return weft_sendrecv(buf, count, datatype, dest, sendtag, buf, count, datatype, source,
                             recvtag, comm, status);
    struct request *request;
    TRY(weft_isendrecv_replace(buf, count, datatype, dest, sendtag, source, recvtag, comm,
                               &request));
    int error = weft_wait(&request, status);
    if (error)
        request_set_error_source(NULL); /* this call's handler is found through `comm` */
    return error;
}
