/* Point-to-point in every mode, round a ring, with random sizes, types and kinds of memory. A send
 * buffer is overwritten or freed as soon as the standard allows. The argument is a number of
 * rounds.
 * ranks: 1 2
 * with: WEFT_GPU_PIECE_SIZE=2K 3
 * with: WEFT_GPU_PIECE_SIZE=2K STANDIN_DEVICES=1 2
 * with: WEFT_GPU_PIECE_SIZE=2K WEFT_TRANSPORTS=self,tcp 2
 * with: STANDIN_FAIL=cuIpcOpenMemHandle_v2,cuModuleLoadData 2
 * errs: buffering messages types */
#include "errors.h"
#include "gpu_types.h"

enum { TAG = 5, SIZE_BITS = 18, BURST = 12, PARTITIONS = 6 };

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY, MODES };
static blocking_send *const blocking_sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
static request_send *const nonblocking_sends[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
static request_send *const persistent_sends[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init,
                                                 MPI_Rsend_init};

/* One message to the right, and one from the left. */
struct exchange {
    struct typed_buffer out, in;
    int salt;
};

static void exchange_refill(struct exchange *exchange)
{
    exchange->salt = (int)random_below(1000);
    typed_fill(&exchange->out, exchange->salt + rank);
}

static struct exchange exchange_create(bool may_truncate)
{
    struct exchange exchange = {.out = typed_create(own_memory_kind(), random_size(SIZE_BITS))};
    int room = exchange.out.bytes + (int)random_below(2) * 100;
    if (may_truncate && random_below(4) == 0)
        room = (int)random_below(exchange.out.bytes + 1);
    exchange.in = typed_create(own_memory_kind(), room);
    exchange_refill(&exchange);
    return exchange;
}

static void check_received(struct exchange *exchange, int error, const MPI_Status *status, int tag)
{
    bool is_cut = exchange->in.bytes < exchange->out.bytes;
    int kept = is_cut ? exchange->in.bytes : exchange->out.bytes;
    CHECK_FAILS(error, is_cut ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    check_status(status, left, tag, kept);
    typed_expect(&exchange->in, exchange->salt + left, kept);
    CHECK_TYPED(exchange->in);
}

static void reuse_send_buffer(struct exchange *exchange)
{
    CHECK_TYPED(exchange->out);
    typed_fill(&exchange->out, -1);
}

static void exchange_free(struct exchange *exchange)
{
    typed_free(&exchange->out);
    typed_free(&exchange->in);
}

static void receive_early(enum mode mode, bool blocks)
{
    struct exchange exchange = exchange_create(true);
    MPI_Request send = MPI_REQUEST_NULL, receive;
    MPI_Status status;
    CHECK_WORKS(MPI_Irecv(TYPED(exchange.in), MPI_ANY_SOURCE, TAG, WORLD, &receive));
    MPI_Barrier(WORLD);
    if (blocks)
        CHECK_WORKS(blocking_sends[mode](TYPED(exchange.out), right, TAG, WORLD));
    else
        CHECK_WORKS(nonblocking_sends[mode](TYPED(exchange.out), right, TAG, WORLD, &send));
    CHECK_WORKS(MPI_Wait(&send, MPI_STATUS_IGNORE));
    reuse_send_buffer(&exchange);
    check_received(&exchange, MPI_Wait(&receive, &status), &status, TAG);
    exchange_free(&exchange);
}

static int probe_and_receive(struct exchange *exchange, MPI_Status *status)
{
    MPI_Message message;
    MPI_Request request;
    int way = (int)random_below(3);
    if (way == 0)
        MPI_Probe(left, MPI_ANY_TAG, WORLD, status);
    else
        MPI_Mprobe(left, TAG, WORLD, &message, status);
    check_status(status, left, TAG, exchange->out.bytes);
    if (way == 0)
        return MPI_Recv(TYPED(exchange->in), left, TAG, WORLD, status);
    if (way == 1)
        return MPI_Mrecv(TYPED(exchange->in), &message, status);
    CHECK_WORKS(MPI_Imrecv(TYPED(exchange->in), &message, &request));
    return MPI_Wait(&request, status);
}

static void receive_late(enum mode mode)
{
    struct exchange exchange = exchange_create(true);
    MPI_Request send;
    MPI_Status status;
    int is_sent;
    CHECK_WORKS(nonblocking_sends[mode](TYPED(exchange.out), right, TAG, WORLD, &send));
    MPI_Barrier(WORLD);
    CHECK_WORKS(mode == BUFFERED ? MPI_Wait(&send, MPI_STATUS_IGNORE) : MPI_SUCCESS);
    CHECK_WORKS(MPI_Test(&send, &is_sent, MPI_STATUS_IGNORE));
    CHECK(!is_sent || mode != SYNCHRONOUS);
    if (is_sent)
        reuse_send_buffer(&exchange);
    MPI_Barrier(WORLD);
    check_received(&exchange, probe_and_receive(&exchange, &status), &status, TAG);
    CHECK_WORKS(MPI_Wait(&send, MPI_STATUS_IGNORE));
    exchange_free(&exchange);
}

static void persistent(enum mode mode)
{
    struct exchange exchange = exchange_create(false);
    MPI_Request send, receive;
    MPI_Status status;
    CHECK_WORKS(persistent_sends[mode](TYPED(exchange.out), right, TAG, WORLD, &send));
    CHECK_WORKS(MPI_Recv_init(TYPED(exchange.in), left, TAG, WORLD, &receive));
    for (int start = 0; start < 2; start++) {
        exchange_refill(&exchange);
        CHECK_WORKS(MPI_Start(&receive));
        MPI_Barrier(WORLD);
        CHECK_WORKS(MPI_Startall(1, &send));
        CHECK_WORKS(MPI_Wait(&send, MPI_STATUS_IGNORE));
        reuse_send_buffer(&exchange);
        check_received(&exchange, MPI_Wait(&receive, &status), &status, TAG);
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    exchange_free(&exchange);
}

static void send_and_receive(bool blocks)
{
    struct exchange exchange = exchange_create(false);
    struct typed_buffer *out = &exchange.out, *in = &exchange.in;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    int error =
        blocks ? MPI_Sendrecv(TYPED(*out), right, TAG, TYPED(*in), left, TAG, WORLD, &status)
               : MPI_Isendrecv(TYPED(*out), right, TAG, TYPED(*in), left, TAG, WORLD, &request);
    check_received(&exchange, error || blocks ? error : MPI_Wait(&request, &status), &status, TAG);

    if (blocks)
        CHECK_WORKS(MPI_Sendrecv_replace(TYPED(*out), left, TAG, right, TAG, WORLD, &status));
    else
        CHECK_WORKS(MPI_Isendrecv_replace(TYPED(*out), left, TAG, right, TAG, WORLD, &request));
    CHECK_WORKS(MPI_Wait(&request, MPI_STATUS_IGNORE));
    typed_expect(out, exchange.salt + right, out->bytes);
    CHECK_TYPED(*out);
    exchange_free(&exchange);
}

/* A partition holds stale data until just before it is ready, and is read when it has arrived. */
static void partitioned(void)
{
    int share = random_size(SIZE_BITS - 3) * 2 + 2, bytes = PARTITIONS * share;
    int parts = (int[]){1, 4, PARTITIONS}[random_below(3)];
    struct gpu_buffer out = gpu_allocate(own_memory_kind(), (size_t)bytes);
    struct gpu_buffer in = gpu_allocate(own_memory_kind(), (size_t)bytes);
    MPI_Request requests[2];
    CHECK_WORKS(MPI_Psend_init(out.start, PARTITIONS, share, MPI_BYTE, right, TAG, WORLD,
                               MPI_INFO_NULL, &requests[0]));
    CHECK_WORKS(MPI_Precv_init(in.start, parts, bytes / parts, MPI_BYTE, left, TAG, WORLD,
                               MPI_INFO_NULL, &requests[1]));
    for (int start = 0; start < 2; start++) {
        unsigned char *own = pattern_make(rank + start, bytes);
        unsigned char *theirs = pattern_make(left + start, bytes);
        CHECK_WORKS(MPI_Startall(2, requests));
        for (int part = PARTITIONS - 1; part >= 0; part--) {
            gpu_copy(out.start + part * share, own + part * share, (size_t)share);
            CHECK_WORKS(MPI_Pready(part, requests[0]));
        }
        for (int has_arrived = 0; !has_arrived;)
            CHECK_WORKS(MPI_Parrived(requests[1], 0, &has_arrived));
        CHECK_BUFFER(((struct gpu_buffer){in.start, (size_t)(bytes / parts), in.kind}), theirs);
        CHECK_WORKS(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        CHECK_BUFFER(in, theirs);
        free(own);
        free(theirs);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    gpu_free(out);
    gpu_free(in);
}

/* Neither finds a match, so both must be cancelled. */
static void cancelled(void)
{
    struct exchange exchange = exchange_create(false);
    MPI_Request requests[2];
    MPI_Status status;
    CHECK_WORKS(MPI_Issend(TYPED(exchange.out), right, TAG + 100, WORLD, &requests[0]));
    CHECK_WORKS(MPI_Irecv(TYPED(exchange.in), left, TAG + 101, WORLD, &requests[1]));
    if (random_below(2))
        MPI_Barrier(WORLD);
    for (int at = 0; at < 2; at++) {
        CHECK_WORKS(MPI_Cancel(&requests[at]));
        CHECK_WORKS(MPI_Wait(&requests[at], &status));
        CHECK(was_cancelled(&status));
    }
    CHECK_TYPED(exchange.in);
    exchange_free(&exchange);
    MPI_Barrier(WORLD);
}

/* Messages with one tag keep their order, whatever way each takes. Requests and types are freed
 * while they are in use. */
static void burst(void)
{
    struct exchange exchanges[BURST];
    MPI_Request receives[BURST], send;
    MPI_Datatype type;
    for (int at = 0; at < BURST; at++)
        exchanges[at] = exchange_create(true);
    for (int at = 0, posted = (int)random_below(BURST + 1); at < 2 * BURST; at++) {
        bool is_send = at >= posted && at < posted + BURST;
        int index = is_send ? at - posted : at < posted ? at : at - BURST;
        struct typed_buffer *buffer = is_send ? &exchanges[index].out : &exchanges[index].in;
        MPI_Type_contiguous(buffer->count, buffer->type, &type);
        MPI_Type_commit(&type);
        if (is_send) {
            CHECK_WORKS(MPI_Isend(buffer->start, 1, type, right, TAG, WORLD, &send));
            MPI_Request_free(&send);
        } else {
            CHECK_WORKS(MPI_Irecv(buffer->start, 1, type, left, TAG, WORLD, &receives[index]));
        }
        MPI_Type_free(&type);
    }
    for (int at = 0; at < BURST; at++) {
        MPI_Status status;
        int index, error = MPI_Waitany(BURST, receives, &index, &status);
        check_received(&exchanges[index], error, &status, TAG);
    }
    MPI_Barrier(WORLD);
    for (int at = 0; at < BURST; at++)
        exchange_free(&exchanges[at]);
}

/* The standard lets this wait for ever, but programs count on short sends to return. */
static void send_before_receive(void)
{
    struct exchange exchange = {.out = typed_create_plain(own_memory_kind(), random_size(10))};
    MPI_Status status;
    exchange.in = typed_create(own_memory_kind(), exchange.out.bytes);
    exchange_refill(&exchange);
    CHECK_WORKS(MPI_Send(TYPED(exchange.out), right, TAG, WORLD));
    reuse_send_buffer(&exchange);
    check_received(&exchange, MPI_Recv(TYPED(exchange.in), left, TAG, WORLD, &status), &status,
                   TAG);
    exchange_free(&exchange);
}

static void no_process(void)
{
    struct exchange exchange = exchange_create(false);
    CHECK_WORKS(MPI_Sendrecv(TYPED(exchange.out), MPI_PROC_NULL, TAG, TYPED(exchange.in),
                             MPI_PROC_NULL, TAG, WORLD, MPI_STATUS_IGNORE));
    CHECK_TYPED(exchange.in);
    exchange_free(&exchange);
}

int main(int argc, char **argv)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int round = 0; round < (argc > 1 ? atoi(argv[1]) : 6); round++) {
        random_seed(100 * round + size);
        for (enum mode mode = 0; mode < MODES; mode++) {
            receive_early(mode, true);
            receive_early(mode, false);
            persistent(mode);
            if (mode != READY)
                receive_late(mode);
        }
        send_and_receive(true);
        send_and_receive(false);
        partitioned();
        cancelled();
        burst();
        send_before_receive();
        no_process();
    }
    return MPI_Finalize();
}
