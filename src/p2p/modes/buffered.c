#include "p2p/modes/buffered.h"

#include "accelerator/copy.h"
#include "p2p/calls.h"
#include "p2p/matching/message_metadata.h"
#include "p2p/matching/queue_table.h"
#include "p2p/request/operation.h"
#include "p2p/send.h"
#include "p2p/spread.h"

#include <inttypes.h>
#include <stdlib.h>

struct attached_buffer {
    struct list link;
    void *address;
    int64_t capacity, used;
    struct list sends; /* oldest first */
    struct list
        flushes; /* requests, whose `number` is that of the first send they do not wait for */
    uint64_t next_number;
};

struct buffered_send {
    struct list link;
    struct attached_buffer *attachment;
    uint64_t number;
    struct request request;
    struct request
        *user_request; /* the program's request, for as long as it can cancel this send */
    int64_t size;
    char data[];
};

static struct queue_table attachments; /* by owner; not in use while there are none */
static struct list finished = LIST_EMPTY(finished);

static struct attached_buffer *attachment_of(const void *owner)
{
    struct list *link =
        attachments.slots ? queue_table_first(&attachments, (uintptr_t)owner) : NULL;
    return link ? CONTAINER_OF(link, struct attached_buffer, link) : NULL;
}

/* Not in the completion itself, where the last reference to a communicator must not go. */
static enum task_outcome free_finished(struct task *task)
{
    (void)task;
    while (!list_is_empty(&finished)) {
        struct buffered_send *send = CONTAINER_OF(list_pop(&finished), struct buffered_send, link);
        comm_release(send->request.comm);
        free(send);
    }
    return TASK_FINISHED;
}

static struct task free_task = {.run = free_finished, .calls_program = true};

static void complete_flushes(struct attached_buffer *attachment)
{
    uint64_t oldest =
        list_is_empty(&attachment->sends)
            ? attachment->next_number
            : CONTAINER_OF(attachment->sends.next, struct buffered_send, link)->number;
    while (!list_is_empty(&attachment->flushes) &&
           CONTAINER_OF(attachment->flushes.next, struct request, link)->number <= oldest)
        request_complete(CONTAINER_OF(list_pop(&attachment->flushes), struct request, link), 0);
}

static void send_completed(struct request *request)
{
    struct buffered_send *send = request->state;
    struct request *user_request = send->user_request;
    request_abort_if_failed(request);
    vcis_unpin(ALL_VCIS);
    send->attachment->used -= send->size;
    list_remove(&send->link);
    list_append(&finished, &send->link);
    progress_defer(&free_task);
    if (user_request) {
        user_request->state = NULL;
        user_request->status.cancelled = request->status.cancelled;
        user_request->status.refused = request->status.refused;
        if (!user_request->complete)
            request_complete(user_request, 0);
    }
    complete_flushes(send->attachment);
}

static struct attached_buffer *attachment_for(const struct comm *comm)
{
    struct attached_buffer *attachment = attachment_of(spread_whole(comm));
    if (!attachment && comm->session)
        attachment = attachment_of(comm->session);
    return attachment ? attachment : attachment_of(NULL);
}

static int find_room(const struct comm *comm, int64_t size, struct attached_buffer **result)
{
    struct attached_buffer *attachment = attachment_for(comm);
    if (!attachment)
        return fail(WEFT_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    if (size > attachment->capacity - attachment->used)
        return fail(WEFT_ERR_BUFFER,
                    "the message has %" PRId64 " bytes, but only %" PRId64
                    " of the attached buffer's %" PRId64
                    " are free; attach a larger one, or MPI_BUFFER_AUTOMATIC",
                    size, attachment->capacity - attachment->used, attachment->capacity);
    *result = attachment;
    return 0;
}

/* Attachments change only under the global lock, so any lock lets us read them. */
bool buffered_needs_no_copy(const void *buffer, int64_t size, int rank, const struct comm *comm)
{
    const struct attached_buffer *attachment = attachment_for(comm);
    return attachment && size <= attachment->capacity - attachment->used &&
           send_completes_at_once(buffer, size, rank, comm);
}

/* Other threads may take the room while a device makes the copy. */
static int make_copy(const struct request *request, char *data, struct attached_buffer **attachment)
{
    TRY(device_copy_and_wait((struct typed_data){request->type, request->buffer, 0},
                             typed_bytes(data), request->size));
    if (is_on_device(request->buffer))
        metadata_resume_send();
    return find_room(request->comm, request->size, attachment);
}

static int send_copy(struct request *user_request)
{
    struct attached_buffer *attachment;
    while (progress_poll(false) &&
           find_room(user_request->comm, user_request->size, &attachment) != 0)
        continue;
    TRY(find_room(user_request->comm, user_request->size, &attachment));
    struct buffered_send *send = malloc(sizeof *send + (size_t)user_request->size);
    if (!send)
        return fail_no_memory("a buffered send");
    *send = (struct buffered_send){.request = {.comm = user_request->comm},
                                   .user_request = user_request,
                                   .size = user_request->size};
    int error = make_copy(user_request, send->data, &attachment);
    if (error) {
        free(send);
        return error;
    }
    send->attachment = attachment;
    send->number = attachment->next_number++;
    request_prepare(&send->request);
    send->request.on_complete = send_completed;
    send->request.state = user_request->state = send;
    comm_retain(user_request->comm);
    vcis_pin(ALL_VCIS); /* so that its completion has the global lock */
    attachment->used += send->size;
    list_append(&attachment->sends, &send->link);
    error =
        p2p_start_send(send->data, send->size, datatype_predefined(WEFT_BYTE), user_request->rank,
                       user_request->tag, user_request->comm, CHANNEL_USER, 0, &send->request);
    if (error) {
        buffered_unlink_request(user_request);
        request_complete(&send->request, 0); /* the caller gets the error */
    }
    request_detach(&send->request);
    return error;
}

int buffered_start(struct request *request)
{
    buffered_unlink_request(request);
    if (request->rank != WEFT_PROC_NULL)
        TRY(send_copy(request));
    if (!request->complete) /* a copy that left at once has completed it */
        request_complete(request, 0);
    return 0;
}

int buffered_cancel(struct request *request)
{
    struct buffered_send *send = request->state;
    if (!send) {
        request->status.cancelled = request->status.refused || request->status.cancelled;
        return 0;
    }
    TRY(p2p_cancel_send(&send->request));
    request->complete = false; /* until the receiver's answer is here */
    return 0;
}

void buffered_unlink_request(struct request *request)
{
    if (request->state)
        ((struct buffered_send *)request->state)->user_request = NULL;
    request->state = NULL;
}

static int attach(const void *owner, void *buffer, int64_t size)
{
    if (attachment_of(owner))
        return fail(WEFT_ERR_BUFFER, "a buffer is attached already; detach it first");
    struct attached_buffer *attachment = calloc(1, sizeof *attachment);
    if (!attachment || !(attachments.slots || queue_table_init(&attachments, 1)) ||
        !queue_table_append(&attachments, (uintptr_t)owner, &attachment->link)) {
        free(attachment);
        return fail_no_memory("a buffer's record");
    }
    attachment->address = buffer;
    attachment->capacity = buffer == WEFT_BUFFER_AUTOMATIC ? INT64_MAX : size;
    list_init(&attachment->sends);
    list_init(&attachment->flushes);
    return 0;
}

static bool is_flushed(void *owner)
{
    const struct attached_buffer *attachment = attachment_of(owner);
    return !attachment || list_is_empty(&attachment->sends);
}

void buffered_detach(const void *owner)
{
    if (!is_flushed((void *)owner))
        progress_wait(is_flushed, NULL, (void *)owner);
    struct attached_buffer *attachment = attachment_of(owner);
    if (attachment) {
        queue_table_remove(&attachments, (uintptr_t)owner, &attachment->link);
        if (attachments.used == 0)
            queue_table_destroy(&attachments);
        free(attachment);
        free_finished(&free_task);
    }
}

static int detach(const void *owner, void **buffer, int64_t *size)
{
    const struct attached_buffer *attachment = attachment_of(owner);
    *buffer = attachment ? attachment->address : NULL;
    *size = attachment && *buffer != WEFT_BUFFER_AUTOMATIC ? attachment->capacity : 0;
    buffered_detach(owner);
    return 0;
}

static int start_flush(const void *owner, struct request **request)
{
    static const struct request_class flush_class;
    *request = request_create(&flush_class, OBJECT_COMM, NULL);
    if (!*request)
        return fail_no_memory("a request");
    struct attached_buffer *attachment = attachment_of(owner);
    if (!attachment) {
        request_complete(*request, 0);
        return 0;
    }
    (*request)->number = attachment->next_number;
    list_append(&attachment->flushes, &(*request)->link);
    complete_flushes(attachment);
    return 0;
}

static int flush(const void *owner)
{
    struct request *request;
    TRY(start_flush(owner, &request));
    return weft_wait(&request, NULL);
}

int weft_buffer_attach(void *buffer, int64_t size)
{
    return attach(NULL, buffer, size);
}

int weft_buffer_detach(void **buffer_addr, int64_t *size)
{
    return detach(NULL, buffer_addr, size);
}

int weft_buffer_flush(void)
{
    return flush(NULL);
}

int weft_buffer_iflush(struct request **request)
{
    return start_flush(NULL, request);
}

int weft_comm_attach_buffer(struct comm *comm, void *buffer, int64_t size)
{
    return attach(comm, buffer, size);
}

int weft_comm_detach_buffer(struct comm *comm, void **buffer_addr, int64_t *size)
{
    return detach(comm, buffer_addr, size);
}

int weft_comm_flush_buffer(struct comm *comm)
{
    return flush(comm);
}

int weft_comm_iflush_buffer(struct comm *comm, struct request **request)
{
    return start_flush(comm, request);
}

int weft_session_attach_buffer(struct session *session, void *buffer, int64_t size)
{
    return attach(session, buffer, size);
}

int weft_session_detach_buffer(struct session *session, void **buffer_addr, int64_t *size)
{
    return detach(session, buffer_addr, size);
}

int weft_session_flush_buffer(struct session *session)
{
    return flush(session);
}

int weft_session_iflush_buffer(struct session *session, struct request **request)
{
    return start_flush(session, request);
}
