/* The send-receive calls. */
#include "p2p/calls.h"
#include "p2p/operation.h"

#include <stdlib.h>

struct side {
    void *buffer;
    int64_t count;
    struct datatype *type;
    int rank, tag;
};

struct exchange {
    struct request send, receive;
    struct request *whole; /* in the nonblocking forms */
    struct datatype *send_type;
    char copy[]; /* of the data to send, in the forms that replace it */
};

static void prepare(struct request *part, struct exchange *exchange,
                    void (*on_complete)(struct request *))
{
    request_prepare(part);
    part->on_complete = on_complete;
    part->state = exchange;
}

/* The send goes first, since the peer may be waiting for it; no poll comes between the two. A part
 * that cannot start completes with its error. The source may be waiting even if `dest` has failed.
 */
static ALWAYS_INLINE void start(struct exchange *exchange, struct side out, struct side in,
                                struct comm *comm, void (*on_complete)(struct request *))
{
    prepare(&exchange->send, exchange, on_complete);
    prepare(&exchange->receive, exchange, on_complete);
    int error = p2p_start_send(out.buffer, out.count, out.type, out.rank, out.tag, comm,
                               CHANNEL_USER, 0, &exchange->send);
    if (UNLIKELY(error))
        request_complete(&exchange->send, error);
    if (LIKELY(!error) || is_ft_error(error))
        error = p2p_start_receive(in.buffer, in.count, in.type, in.rank, in.tag, comm, CHANNEL_USER,
                                  &exchange->receive);
    if (UNLIKELY(error))
        request_complete(&exchange->receive, error);
}

static int error_of(const struct exchange *exchange)
{
    int error = exchange->receive.status.error;
    return error ? error : exchange->send.status.error;
}

int weft_sendrecv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest,
                  int sendtag, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                  int source, int recvtag, struct comm *comm, struct status *status)
{
    struct exchange exchange;
    start(&exchange, (struct side){(void *)sendbuf, sendcount, sendtype, dest, sendtag},
          (struct side){recvbuf, recvcount, recvtype, source, recvtag}, comm, NULL);
    datatype_retain(sendtype);
    wait_holding(&exchange.receive, recvtype, comm);
    request_wait(&exchange.send);
    datatype_release(sendtype);
    *status = exchange.receive.status;
    return error_of(&exchange);
}

static void part_completed(struct request *part)
{
    struct exchange *exchange = part->state;
    if (exchange->send.complete && exchange->receive.complete) {
        exchange->whole->status = exchange->receive.status;
        request_complete(exchange->whole, error_of(exchange));
    }
}

static void release(struct request *request)
{
    struct exchange *exchange = request->state;
    datatype_release(exchange->send_type);
    free(exchange);
    operation_release(request);
}

static const struct request_class exchange_class = {.release = release};

static int start_nonblocking(struct side out, struct side in, bool replace, struct comm *comm,
                             struct request **result)
{
    int64_t copy_size = 0;
    if (replace && out.rank != WEFT_PROC_NULL)
        TRY(message_size(out.count, out.type, &copy_size));
    struct exchange *exchange = malloc(sizeof *exchange + (size_t)copy_size);
    if (!exchange)
        return fail_no_memory("a send-receive");
    int error = operation_create(&exchange_class, comm, in.type, &exchange->whole);
    if (error) {
        free(exchange);
        return error;
    }
    if (replace) {
        datatype_pack(out.type, out.buffer, 0, exchange->copy, copy_size);
        out = (struct side){exchange->copy, copy_size, datatype_predefined(WEFT_BYTE), out.rank,
                            out.tag};
    }
    exchange->whole->state = exchange;
    exchange->send_type = out.type;
    datatype_retain(out.type);
    start(exchange, out, in, comm, part_completed);
    return operation_hand_over(exchange->whole, 0, result);
}

int weft_isendrecv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest,
                   int sendtag, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                   int source, int recvtag, struct comm *comm, struct request **request)
{
    return start_nonblocking((struct side){(void *)sendbuf, sendcount, sendtype, dest, sendtag},
                             (struct side){recvbuf, recvcount, recvtype, source, recvtag}, false,
                             comm, request);
}

int weft_isendrecv_replace(void *buf, int64_t count, struct datatype *datatype, int dest,
                           int sendtag, int source, int recvtag, struct comm *comm,
                           struct request **request)
{
    return start_nonblocking((struct side){buf, count, datatype, dest, sendtag},
                             (struct side){buf, count, datatype, source, recvtag}, true, comm,
                             request);
}

int weft_sendrecv_replace(void *buf, int64_t count, struct datatype *datatype, int dest,
                          int sendtag, int source, int recvtag, struct comm *comm,
                          struct status *status)
{
    struct request *request;
    TRY(weft_isendrecv_replace(buf, count, datatype, dest, sendtag, source, recvtag, comm,
                               &request));
    int error = weft_wait(&request, status);
    if (error)
        request_blame(NULL); /* this call's handler is found through `comm` */
    return error;
}
