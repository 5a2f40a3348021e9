/* Partitioned communication. The two _init calls match through one message, in which the sender
 * says how it cuts the buffer and which tags it has picked. Each of its partitions then travels as
 * a message with its own tag. Those tags are negative, so they meet none of the program's. */
#include "p2p/calls.h"
#include "p2p/operation.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum { TAG_COUNT = INT_MAX - KIB };

struct cut {
    int64_t parts, part_size; /* in bytes */
    int64_t first_tag;        /* counted from INT_MIN */
};

struct part {
    struct request request;
    bool started;
};

struct partitioned {
    struct list link;      /* among the senders */
    struct request *whole; /* NULL once the program has freed it */
    struct comm *comm;
    int partitions; /* as this side sees the buffer */
    int64_t count;  /* in each */
    struct request introduction;
    struct cut cut;
    struct part *parts;
    char *staging; /* where the sender's cuts fall inside the receiver's elements */
    int64_t unfinished;
    int error;
    bool awaits_cut; /* started before the introduction came */
    struct task disposal;
};

static struct list senders = LIST_EMPTY(senders);
static int64_t next_tag;

static int tag_of(const struct partitioned *state, int64_t part)
{
    return (int)(INT_MIN + state->cut.first_tag + part);
}

static bool tags_are_free(int64_t first, int64_t count)
{
    LIST_FOR_EACH (link, &senders) {
        const struct cut *cut = &CONTAINER_OF(link, struct partitioned, link)->cut;
        if (first < cut->first_tag + cut->parts && cut->first_tag < first + count) {
            next_tag = cut->first_tag + cut->parts;
            return false;
        }
    }
    return true;
}

static int pick_tags(struct cut *cut)
{
    for (int laps = 0; laps < 2;) {
        if (next_tag + cut->parts > TAG_COUNT) {
            next_tag = 0;
            laps++;
        } else if (tags_are_free(next_tag, cut->parts)) {
            cut->first_tag = next_tag;
            next_tag += cut->parts;
            return 0;
        }
    }
    return fail(WEFT_ERR_ARG, "more than %d partitions are in use; free some requests", TAG_COUNT);
}

static void count_finished(struct partitioned *state, int error)
{
    state->error = state->error ? state->error : error;
    if (--state->unfinished == 0)
        request_complete(state->whole, state->error);
}

static void part_completed(struct request *request)
{
    struct partitioned *state = request->state;
    if (state->staging && !request->status.error) {
        int64_t offset =
            (CONTAINER_OF(request, struct part, request) - state->parts) * state->cut.part_size;
        datatype_unpack(state->whole->type, state->whole->buffer, offset, state->staging + offset,
                        request->status.bytes);
    }
    count_finished(state, request->status.error);
}

static struct request *prepare_part(struct partitioned *state, int64_t index)
{
    struct part *part = &state->parts[index];
    request_prepare(&part->request);
    part->request.on_complete = part_completed;
    part->request.state = state;
    part->started = true;
    return &part->request;
}

static void *element_at(const struct request *whole, int64_t index)
{
    return (void *)((uintptr_t)whole->buffer + (uintptr_t)(index * whole->type->extent));
}

static int start_sending(struct request *whole)
{
    struct partitioned *state = whole->state;
    for (int64_t index = 0; index < state->cut.parts; index++)
        state->parts[index].started = false;
    state->error = 0;
    state->unfinished = state->cut.parts + 1;
    request_detach(whole);
    count_finished(state, 0);
    return 0;
}

static void receive_part(struct partitioned *state, int64_t index)
{
    struct request *whole = state->whole, *request = prepare_part(state, index);
    int64_t size = state->cut.part_size;
    struct datatype *type = state->staging ? datatype_predefined(WEFT_BYTE) : whole->type;
    int64_t count = size ? size / type->size : 0;
    void *buffer =
        state->staging ? state->staging + index * size : element_at(whole, index * count);
    int error = p2p_start_receive(buffer, count, type, whole->rank, tag_of(state, index),
                                  whole->comm, CHANNEL_PARTITIONED, request);
    if (error)
        request_complete(request, error);
}

static int allocate_parts(struct partitioned *state)
{
    state->parts = calloc((size_t)state->cut.parts + 1, sizeof *state->parts);
    return state->parts ? 0 : fail_no_memory("partitions");
}

static int adopt_cut(struct partitioned *state)
{
    const struct cut *cut = &state->cut;
    const struct request *whole = state->whole;
    int64_t size = 0;
    TRY(state->introduction.status.error);
    if (state->parts)
        return 0;
    if (cut->parts < 0 || cut->parts > TAG_COUNT || cut->part_size < 0 ||
        __builtin_mul_overflow(cut->parts, cut->part_size, &size) || size > whole->size)
        return fail(WEFT_ERR_TRUNCATE,
                    "rank %d sends %" PRId64 " bytes, but the partitions here hold %" PRId64
                    "; make the totals equal",
                    whole->rank, size, whole->size);
    if (size > 0 && cut->part_size % whole->type->size != 0 && !state->staging) {
        state->staging = malloc((size_t)size);
        if (!state->staging)
            return fail_no_memory("partitions");
    }
    return allocate_parts(state);
}

static void receive_parts(struct partitioned *state)
{
    struct request *whole = state->whole;
    state->awaits_cut = false;
    state->error = adopt_cut(state);
    int64_t parts = state->error ? 0 : state->cut.parts;
    whole->status.source = whole->rank;
    whole->status.tag = whole->rank == WEFT_PROC_NULL ? WEFT_ANY_TAG : whole->tag;
    whole->status.bytes = parts * state->cut.part_size;
    state->unfinished = parts + 1;
    for (int64_t index = 0; index < parts; index++)
        receive_part(state, index);
    count_finished(state, 0);
}

static int start_receiving(struct request *whole)
{
    struct partitioned *state = whole->state;
    request_detach(whole);
    state->awaits_cut = true;
    if (state->introduction.complete)
        receive_parts(state);
    return 0;
}

static enum task_outcome dispose(struct task *task)
{
    struct partitioned *state = CONTAINER_OF(task, struct partitioned, disposal);
    list_remove(&state->link);
    comm_release(state->comm);
    free(state->parts);
    free(state->staging);
    free(state);
    return TASK_FINISHED;
}

static void introduced(struct request *introduction)
{
    struct partitioned *state = introduction->state;
    if (!state->whole)
        progress_defer(&state->disposal);
    else if (state->awaits_cut)
        receive_parts(state);
}

/* The introduction is never cancelled, or the peer's would match a later request. */
static void release(struct request *whole)
{
    struct partitioned *state = whole->state;
    operation_release(whole);
    state->whole = NULL;
    if (state->introduction.complete)
        dispose(&state->disposal);
}

static const struct request_class send_class = {.start = start_sending, .release = release};
static const struct request_class receive_class = {.start = start_receiving, .release = release};

static int introduce(struct partitioned *state)
{
    struct request *whole = state->whole;
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    if (whole->class == &receive_class)
        return p2p_start_receive(&state->cut, sizeof state->cut, bytes, whole->rank, whole->tag,
                                 whole->comm, CHANNEL_PARTITIONED, &state->introduction);
    state->cut.parts = state->partitions;
    state->cut.part_size = state->count * whole->type->size;
    TRY(allocate_parts(state));
    TRY(pick_tags(&state->cut));
    list_append(&senders, &state->link);
    return p2p_start_send(&state->cut, sizeof state->cut, bytes, whole->rank, whole->tag,
                          whole->comm, CHANNEL_PARTITIONED, 0, &state->introduction);
}

static int create(const struct request_class *class, void *buffer, int partitions, int64_t count,
                  struct datatype *type, int rank, int tag, struct comm *comm,
                  struct request **result)
{
    int64_t size, total_count;
    struct request *whole;
    if (__builtin_mul_overflow(count, partitions, &total_count))
        return fail(WEFT_ERR_COUNT,
                    "%d partitions of %" PRId64 " elements are more than 2^63; check the count",
                    partitions, count);
    TRY(message_size(MAX(total_count, count), type, &size));
    struct partitioned *state = calloc(1, sizeof *state);
    int error = state ? operation_create(class, comm, type, &whole) : fail_no_memory("a request");
    if (error) {
        free(state);
        return error;
    }
    whole->inactive = true;
    whole->state = state;
    whole->buffer = buffer;
    whole->size = total_count * type->size;
    whole->rank = rank;
    whole->tag = tag;
    *state = (struct partitioned){.link = LIST_EMPTY(state->link),
                                  .whole = whole,
                                  .comm = comm,
                                  .partitions = partitions,
                                  .count = count,
                                  .introduction = {.on_complete = introduced, .state = state},
                                  .disposal = {.run = dispose, .calls_program = true}};
    comm_retain(comm);
    error = introduce(state);
    if (error) {
        state->introduction.complete = true;
        request_destroy(whole);
    }
    *result = error ? NULL : whole;
    return error;
}

int weft_psend_init(const void *buf, int partitions, int64_t count, struct datatype *datatype,
                    int dest, int tag, struct comm *comm, struct request **request)
{
    return create(&send_class, (void *)buf, partitions, count, datatype, dest, tag, comm, request);
}

int weft_precv_init(void *buf, int partitions, int64_t count, struct datatype *datatype, int source,
                    int tag, struct comm *comm, struct request **request)
{
    return create(&receive_class, buf, partitions, count, datatype, source, tag, comm, request);
}

static int check_partition(struct request *whole, const struct request_class *class, int partition)
{
    const struct partitioned *state = whole->state;
    int error = 0;
    if (whole->class != class)
        error = fail(WEFT_ERR_REQUEST, "the request must come from MPI_%s_init",
                     class == &send_class ? "Psend" : "Precv");
    else if (partition < 0 || partition >= state->partitions)
        error = fail(WEFT_ERR_ARG, "partition = %d, but it must be from 0 to %d", partition,
                     state->partitions - 1);
    else if (class == &send_class && whole->inactive)
        error = fail(WEFT_ERR_REQUEST, "the request is not active; call MPI_Start first");
    else if (class == &send_class && state->parts[partition].started)
        error = fail(WEFT_ERR_ARG, "partition = %d is ready already; mark each once per start",
                     partition);
    if (error)
        request_blame(whole);
    return error;
}

int weft_pready(int partition, struct request *whole)
{
    TRY(check_partition(whole, &send_class, partition));
    struct partitioned *state = whole->state;
    struct request *request = prepare_part(state, partition);
    int error = p2p_start_send(element_at(whole, partition * state->count), state->count,
                               whole->type, whole->rank, tag_of(state, partition), whole->comm,
                               CHANNEL_PARTITIONED, 0, request);
    if (error)
        request_complete(request, error);
    return 0;
}

int weft_pready_range(int partition_low, int partition_high, struct request *request)
{
    if (partition_low <= partition_high)
        TRY(check_partition(request, &send_class, partition_high));
    for (int partition = partition_low; partition <= partition_high; partition++)
        TRY(weft_pready(partition, request));
    return 0;
}

int weft_pready_list(int length, const int *array_of_partitions, struct request *request)
{
    for (int i = 0; i < length; i++)
        TRY(weft_pready(array_of_partitions[i], request));
    return 0;
}

struct question {
    const struct request *whole;
    int partition;
};

/* Looks at each of the sender's partitions that overlaps this one. */
static bool has_arrived(void *argument)
{
    const struct question *question = argument;
    const struct request *whole = question->whole;
    const struct partitioned *state = whole->state;
    if (whole->inactive || whole->complete)
        return true;
    if (state->awaits_cut || state->cut.part_size == 0)
        return false;
    int64_t size = state->count * whole->type->size, begin = question->partition * size;
    for (int64_t index = begin / state->cut.part_size;
         index < state->cut.parts && index * state->cut.part_size < begin + size; index++)
        if (!state->parts[index].request.complete)
            return false;
    return true;
}

int weft_parrived(struct request *request, int partition, bool *flag)
{
    if (request)
        TRY(check_partition(request, &receive_class, partition));
    *flag = !request || progress_test(has_arrived, NULL, &(struct question){request, partition});
    int error = request && !request->inactive ? ((struct partitioned *)request->state)->error : 0;
    if (!is_ft_error(error))
        return 0;
    *flag = false;
    request_blame(request);
    return error;
}
