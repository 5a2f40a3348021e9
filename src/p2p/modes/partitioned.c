/* Partitioned communication. The two _init calls match through one message, in which the sender
 * says how it divides the buffer and which tags it has picked. Each of its partitions then travels
 * as a message with its own tag. Those tags are negative, so they meet none of the program's.
 *
 * A thread marks a partition ready without a lock, and hands it over to the VCI. It then sends what
 * is ready, unless another thread is at work on that VCI, whose next poll does so. */
#include "accelerator/copy.h"
#include "p2p/calls.h"
#include "p2p/modes/tag_ranges.h"
#include "p2p/request/operation.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum { TAG_COUNT = INT_MAX - KIB };

struct partition_layout {
    int64_t parts, part_size; /* in bytes */
    int64_t first_tag;        /* counted from INT_MIN */
};

struct partition_message {
    struct request request;
    struct vci_work work; /* that sends it */
    struct partitioned_request *state;
    _Atomic bool is_ready;
    bool is_unpacking; /* from the staging memory to a device */
    struct device_completion unpacked;
};

struct partitioned_request {
    struct tag_range tags;  /* of a send */
    struct request *parent; /* NULL once the program has freed it */
    struct comm *comm;
    int partitions; /* as this side sees the buffer */
    int64_t count;  /* in each */
    struct request setup;
    struct partition_layout layout;
    struct partition_message *parts;
    char *staging; /* where the sender's boundaries fall inside the receiver's elements */
    int64_t unfinished;
    int error;
    bool awaits_layout; /* started before the setup message came */
    struct task free_task;
};

static struct tag_space tags = TAG_SPACE_EMPTY(tags, TAG_COUNT);

static int tag_of(const struct partitioned_request *state, int64_t part)
{
    return (int)(INT_MIN + state->layout.first_tag + part);
}

static void count_finished(struct partitioned_request *state, int error)
{
    state->error = state->error ? state->error : error;
    if (--state->unfinished == 0)
        request_complete(state->parent, state->error);
}

static void part_unpacked(struct device_completion *completion, int error)
{
    struct partition_message *part = CONTAINER_OF(completion, struct partition_message, unpacked);
    part->is_unpacking = false;
    count_finished(part->request.state, error);
}

static void part_completed(struct request *request)
{
    struct partitioned_request *state = request->state;
    if (state->staging && !request->status.error) {
        struct partition_message *part = CONTAINER_OF(request, struct partition_message, request);
        struct typed_data to = {state->parent->type, state->parent->buffer,
                                (part - state->parts) * state->layout.part_size};
        const char *data = state->staging + to.offset;
        if (is_on_device(to.buffer)) {
            part->is_unpacking = true;
            part->unpacked.done = part_unpacked;
            device_copy(typed_bytes(data), to, request->status.bytes, &part->unpacked);
            return;
        }
        datatype_unpack(to.type, to.buffer, to.offset, data, request->status.bytes);
    }
    count_finished(state, request->status.error);
}

static struct request *prepare_part(struct partitioned_request *state, int64_t index)
{
    struct partition_message *part = &state->parts[index];
    request_prepare(&part->request);
    part->request.on_complete = part_completed;
    part->request.state = state;
    return &part->request;
}

static void *element_at(const struct request *parent, int64_t index)
{
    return (void *)((uintptr_t)parent->buffer + (uintptr_t)(index * parent->type->extent));
}

static int start_sending(struct request *parent)
{
    struct partitioned_request *state = parent->state;
    for (int64_t index = 0; index < state->layout.parts; index++)
        atomic_store_explicit(&state->parts[index].is_ready, false, memory_order_relaxed);
    state->error = 0;
    state->unfinished = state->layout.parts + 1;
    request_detach(parent);
    count_finished(state, 0);
    return 0;
}

static void receive_part(struct partitioned_request *state, int64_t index)
{
    struct request *parent = state->parent, *request = prepare_part(state, index);
    int64_t size = state->layout.part_size;
    struct datatype *type = state->staging ? datatype_predefined(WEFT_BYTE) : parent->type;
    int64_t count = size ? size / type->size : 0;
    void *buffer =
        state->staging ? state->staging + index * size : element_at(parent, index * count);
    int error = p2p_start_receive(buffer, count, type, parent->rank, tag_of(state, index),
                                  parent->comm, CHANNEL_PARTITIONED, request);
    if (error)
        request_complete(request, error);
}

static int allocate_parts(struct partitioned_request *state)
{
    state->parts = calloc((size_t)state->layout.parts + 1, sizeof *state->parts);
    return state->parts ? 0 : fail_no_memory("partitions");
}

static int apply_layout(struct partitioned_request *state)
{
    const struct partition_layout *layout = &state->layout;
    const struct request *parent = state->parent;
    int64_t size = 0;
    TRY(state->setup.status.error);
    if (state->parts)
        return 0;
    if (layout->parts < 0 || layout->parts > TAG_COUNT || layout->part_size < 0 ||
        __builtin_mul_overflow(layout->parts, layout->part_size, &size) || size > parent->size)
        return fail(WEFT_ERR_TRUNCATE,
                    "rank %d sends %" PRId64 " bytes, but the partitions here hold %" PRId64
                    "; make the totals equal",
                    parent->rank, size, parent->size);
    if (size > 0 && layout->part_size % parent->type->size != 0 && !state->staging) {
        state->staging = malloc((size_t)size);
        if (!state->staging)
            return fail_no_memory("partitions");
    }
    return allocate_parts(state);
}

static void receive_parts(struct partitioned_request *state)
{
    struct request *parent = state->parent;
    state->awaits_layout = false;
    state->error = apply_layout(state);
    int64_t parts = state->error ? 0 : state->layout.parts;
    parent->status.source = parent->rank;
    parent->status.tag = parent->rank == WEFT_PROC_NULL ? WEFT_ANY_TAG : parent->tag;
    parent->status.bytes = parts * state->layout.part_size;
    state->unfinished = parts + 1;
    for (int64_t index = 0; index < parts; index++)
        receive_part(state, index);
    count_finished(state, 0);
}

static int start_receiving(struct request *parent)
{
    struct partitioned_request *state = parent->state;
    request_detach(parent);
    state->awaits_layout = true;
    if (state->setup.complete)
        receive_parts(state);
    return 0;
}

static enum task_outcome free_state(struct task *task)
{
    struct partitioned_request *state = CONTAINER_OF(task, struct partitioned_request, free_task);
    vci_upgrade();
    tag_range_release(&tags, &state->tags);
    comm_release(state->comm);
    free(state->parts);
    free(state->staging);
    free(state);
    return TASK_FINISHED;
}

static void setup_completed(struct request *setup)
{
    struct partitioned_request *state = setup->state;
    if (!state->parent)
        progress_defer(&state->free_task);
    else if (state->awaits_layout)
        receive_parts(state);
}

/* The setup message is never cancelled, or the peer's would match a later request. */
static void release(struct request *parent)
{
    struct partitioned_request *state = parent->state;
    operation_release(parent);
    state->parent = NULL;
    if (state->setup.complete)
        free_state(&state->free_task);
}

static const struct request_class send_class = {.start = start_sending, .release = release};
static const struct request_class receive_class = {.start = start_receiving, .release = release};

static int start_setup(struct partitioned_request *state)
{
    struct request *parent = state->parent;
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    if (parent->class == &receive_class)
        return p2p_start_receive(&state->layout, sizeof state->layout, bytes, parent->rank,
                                 parent->tag, parent->comm, CHANNEL_PARTITIONED, &state->setup);
    state->layout.parts = state->partitions;
    state->layout.part_size = state->count * parent->type->size;
    TRY(allocate_parts(state));
    if (!tag_range_take(&tags, &state->tags, state->partitions))
        return fail(WEFT_ERR_ARG, "more than %d partitions are in use; free some requests",
                    TAG_COUNT);
    state->layout.first_tag = state->tags.first;
    return p2p_start_send(&state->layout, sizeof state->layout, bytes, parent->rank, parent->tag,
                          parent->comm, CHANNEL_PARTITIONED, 0, &state->setup);
}

static int create(const struct request_class *class, void *buffer, int partitions, int64_t count,
                  struct datatype *type, int rank, int tag, struct comm *comm,
                  struct request **result)
{
    int64_t size, total_count;
    struct request *parent;
    if (__builtin_mul_overflow(count, partitions, &total_count))
        return fail(WEFT_ERR_COUNT,
                    "%d partitions of %" PRId64 " elements are more than 2^63; check the count",
                    partitions, count);
    TRY(message_size(MAX(total_count, count), type, &size));
    struct partitioned_request *state = calloc(1, sizeof *state);
    int error = state ? operation_create(class, comm, type, &parent) : fail_no_memory("a request");
    if (error) {
        free(state);
        return error;
    }
    parent->inactive = true;
    parent->state = state;
    parent->buffer = buffer;
    parent->size = total_count * type->size;
    parent->rank = rank;
    parent->tag = tag;
    *state = (struct partitioned_request){.tags.link = LIST_EMPTY(state->tags.link),
                                          .parent = parent,
                                          .comm = comm,
                                          .partitions = partitions,
                                          .count = count,
                                          .setup = {.on_complete = setup_completed, .state = state},
                                          .free_task = {.run = free_state, .calls_program = true}};
    comm_retain(comm);
    error = start_setup(state);
    if (error) {
        state->setup.complete = true;
        request_destroy(parent);
    }
    *result = error ? NULL : parent;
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

static int partition_error(const struct request *parent, const struct request_class *class,
                           int partition)
{
    const struct partitioned_request *state = parent->state;
    if (parent->class != class)
        return fail(WEFT_ERR_REQUEST, "the request must come from MPI_%s_init",
                    class == &send_class ? "Psend" : "Precv");
    if (partition < 0 || partition >= state->partitions)
        return fail(WEFT_ERR_ARG, "partition = %d, but it must be from 0 to %d", partition,
                    state->partitions - 1);
    if (class == &send_class && parent->inactive)
        return fail(WEFT_ERR_REQUEST, "the request is not active; call MPI_Start first");
    return 0;
}

/* The entry point unlocks. */
static int blame_if(int error, struct request *parent)
{
    if (error && !progress_held())
        vcis_lock(parent->needs);
    if (error)
        request_set_error_source(parent);
    return error;
}

static void send_part(struct vci_work *work)
{
    struct partition_message *part = CONTAINER_OF(work, struct partition_message, work);
    struct partitioned_request *state = part->state;
    const struct request *parent = state->parent;
    int64_t index = part - state->parts;
    struct request *request = prepare_part(state, index);
    int error = p2p_start_send(element_at(parent, index * state->count), state->count, parent->type,
                               parent->rank, tag_of(state, index), parent->comm,
                               CHANNEL_PARTITIONED, 0, request);
    if (error)
        request_complete(request, error);
}

/* After the last partition, another thread may complete and free the request at once. */
static int mark_ready(struct request *parent, int partition)
{
    TRY(partition_error(parent, &send_class, partition));
    struct partitioned_request *state = parent->state;
    struct partition_message *part = &state->parts[partition];
    if (atomic_exchange(&part->is_ready, true))
        return fail(WEFT_ERR_ARG, "partition = %d is ready already; mark each once per start",
                    partition);
    part->state = state;
    part->work.run = send_part;
    vci_hand_over(state->comm->vci, &part->work);
    return 0;
}

static void send_ready(vci_set needs)
{
    if (progress_held() || vci_try_lock(__builtin_ctz(needs)))
        vci_run_handed_over();
}

int weft_pready(int partition, struct request *request)
{
    return weft_pready_list(1, &partition, request);
}

int weft_pready_range(int partition_low, int partition_high, struct request *request)
{
    vci_set needs = request->needs;
    int error =
        partition_low <= partition_high ? partition_error(request, &send_class, partition_high) : 0;
    for (int partition = partition_low; !error && partition <= partition_high; partition++)
        error = mark_ready(request, partition);
    if (!error)
        send_ready(needs);
    return blame_if(error, request);
}

int weft_pready_list(int length, const int *array_of_partitions, struct request *request)
{
    vci_set needs = request->needs;
    int error = 0;
    for (int i = 0; !error && i < length; i++)
        error = mark_ready(request, array_of_partitions[i]);
    if (!error)
        send_ready(needs);
    return blame_if(error, request);
}

struct parrived_query {
    const struct request *parent;
    int partition;
};

/* Looks at each of the sender's partitions that overlaps this one. */
static bool has_arrived(void *argument)
{
    const struct parrived_query *query = argument;
    const struct request *parent = query->parent;
    const struct partitioned_request *state = parent->state;
    if (parent->inactive || parent->complete)
        return true;
    if (state->awaits_layout || state->layout.part_size == 0)
        return false;
    int64_t size = state->count * parent->type->size, begin = query->partition * size;
    for (int64_t index = begin / state->layout.part_size;
         index < state->layout.parts && index * state->layout.part_size < begin + size; index++)
        if (!state->parts[index].request.complete || state->parts[index].is_unpacking)
            return false;
    return true;
}

int weft_parrived(struct request *request, int partition, bool *flag)
{
    if (request)
        TRY(blame_if(partition_error(request, &receive_class, partition), request));
    *flag =
        !request || progress_test(has_arrived, NULL, &(struct parrived_query){request, partition});
    int error =
        request && !request->inactive ? ((struct partitioned_request *)request->state)->error : 0;
    if (!is_ft_error(error))
        return 0;
    *flag = false;
    request_set_error_source(request);
    return error;
}
