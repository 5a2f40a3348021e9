#include "io/two_phase_round.h"

#include "p2p/p2p.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MARK_SIZE = 4 * KIB };

int io_round_open(struct io_round *round)
{
    const struct io_plan *plan = &round->plan;
    int64_t parts = plan->parts.size / (int64_t)sizeof(struct domain_part);
    size_t most = (size_t)MIN(parts, plan->aggregators.count) + (size_t)plan->client_count;
    if (most > 0 && !(round->messages = calloc(most, sizeof *round->messages)))
        return fail_no_memory("a collective file access");
    return 0;
}

void io_round_close(struct io_round *round)
{
    assert(round->unfinished == 0);
    io_plan_close(&round->plan);
    free(round->messages);
    free(round->packed.data);
    free(round->others_data.data);
    free(round->buffer.data);
    free(round->covered.data);
}

/* NULL past the last. */
static const struct domain_part *own_part(const struct io_round *round, int64_t index)
{
    const struct io_buffer *parts = &round->plan.parts;
    return index < parts->size / (int64_t)sizeof(struct domain_part)
               ? (const struct domain_part *)parts->data + index
               : NULL;
}

/* The first client after `client`, or after NULL the first of all, with a part in this round. */
static struct io_client *next_client(const struct io_round *round, const struct io_client *client)
{
    struct io_client *clients = round->plan.clients;
    for (int64_t index = client ? client - clients + 1 : 0; index < round->plan.client_count;
         index++)
        if (clients[index].next.size > 0 && clients[index].next.domain == round->domain)
            return &clients[index];
    return NULL;
}

#define FOR_EACH_CLIENT(client, round)                                                             \
    for (struct io_client * (client) = next_client(round, NULL); (client);                         \
         (client) = next_client(round, client))

/* Sets the round's domain and parts. Returns false if nothing is left. */
static bool choose_round(struct io_round *round)
{
    const struct io_plan *plan = &round->plan;
    const struct domain_part *part = own_part(round, round->end_part);
    int64_t domain = INT64_MAX;
    for (int index = 0; index < plan->client_count; index++)
        if (plan->clients[index].next.size > 0)
            domain = MIN(domain, plan->clients[index].next.domain);
    int64_t lowest = part ? MIN(domain, part->domain) : domain;
    if (lowest == INT64_MAX)
        return false;
    int64_t number = io_round_of(plan, lowest);
    round->domain = domain < INT64_MAX && io_round_of(plan, domain) == number ? domain : -1;
    round->first_part = round->end_part;
    round->size = 0;
    for (; part && io_round_of(plan, part->domain) == number;
         part = own_part(round, ++round->end_part))
        round->size += part->size;
    return true;
}

/* Narrows the collective buffer to the range that the parts cover. */
static int allocate_domain(struct io_round *round)
{
    int64_t low = INT64_MAX, high = 0, data_size = 0;
    FOR_EACH_CLIENT (client, round) {
        const struct domain_part *part = &client->next;
        low = MIN(low, view_offset(&client->rest.view, part->position));
        high = MAX(high, view_offset(&client->rest.view, part->position + part->size - 1) + 1);
        data_size += part->size;
    }
    assert(high > low && high - low <= round->plan.domain_size);
    round->offset = low;
    TRY(io_buffer_resize(&round->others_data, data_size));
    TRY(io_buffer_resize(&round->buffer, high - low));
    return round->plan.access.writes ? io_buffer_resize(&round->covered, high - low) : 0;
}

static void mark_covered(struct io_round *round, const struct io_client *client)
{
    const struct domain_part *part = &client->next;
    char marks[MARK_SIZE];
    memset(marks, 1, MIN(part->size, MARK_SIZE));
    void *base = view_buffer(&client->rest.view, round->covered.data, round->offset);
    for (int64_t done = 0; done < part->size; done += MARK_SIZE)
        datatype_unpack(client->rest.view.layout, base, part->position + done, marks,
                        MIN(part->size - done, MARK_SIZE));
}

/* Packs each batch of runs in place. The collective buffer starts and ends with covered bytes. */
static int write_covered(struct io_round *round)
{
    const char *covered = round->covered.data, *end = covered + round->covered.size;
    for (const char *start = covered; start;) {
        struct iovec runs[IOV_MAX];
        int count = 0;
        char *packed = round->buffer.data + (start - covered), *next = packed;
        for (; start && count < IOV_MAX; count++) {
            const char *hole = memchr(start, 0, end - start);
            size_t length = (hole ? hole : end) - start;
            runs[count] = (struct iovec){(void *)(round->offset + (start - covered)), length};
            if (count > 0)
                memmove(next, round->buffer.data + (start - covered), length);
            next += length;
            start = hole ? memchr(hole, 1, end - hole) : NULL;
        }
        TRY(disk_write_runs(round->plan.access.file, runs, count, packed));
    }
    return 0;
}

static int write_domain(struct io_round *round)
{
    const char *data = round->others_data.data;
    memset(round->covered.data, 0, round->covered.size);
    FOR_EACH_CLIENT (client, round) {
        const struct file_view *view = &client->rest.view;
        datatype_unpack(view->layout, view_buffer(view, round->buffer.data, round->offset),
                        client->next.position, data, client->next.size);
        data += client->next.size;
        mark_covered(round, client);
    }
    return write_covered(round);
}

static int read_domain(struct io_round *round)
{
    struct file *file = round->plan.access.file;
    int64_t got;
    TRY(disk_read(file, round->buffer.data, round->buffer.size, round->offset, &got));
    if (got < round->buffer.size)
        return fail(WEFT_ERR_IO,
                    "\"%.200s\" became shorter during a collective read; keep other programs from "
                    "cutting it meanwhile",
                    file->name);
    char *data = round->others_data.data;
    FOR_EACH_CLIENT (client, round) {
        const struct file_view *view = &client->rest.view;
        datatype_pack(view->layout, view_buffer(view, round->buffer.data, round->offset),
                      client->next.position, data, client->next.size);
        data += client->next.size;
    }
    return 0;
}

static int access_domain(struct io_round *round)
{
    const struct io_access *access = &round->plan.access;
    TRY(disk_lock(access->file, access->writes, round->offset, round->buffer.size));
    int error = access->writes ? write_domain(round) : read_domain(round);
    KEEP_FIRST(error, disk_unlock(access->file));
    return error;
}

/* A write packs before the exchange and accesses the domain after it, and a read the other way. */
static bool works_on_domain(const struct io_round *round)
{
    return round->plan.access.writes == round->has_exchanged;
}

int64_t io_round_work_size(const struct io_round *round)
{
    if (round->error || round->lacks_data)
        return 0;
    if (works_on_domain(round))
        return round->domain < 0 ? 0 : round->buffer.size;
    return io_access_is_plain(&round->plan.access) ? 0 : round->size;
}

int io_round_work(struct io_round *round)
{
    if (works_on_domain(round))
        return access_domain(round);
    return io_access_copy(&round->plan.access, round->done, round->packed.data, round->size);
}

static int allocate_buffers(struct io_round *round)
{
    if (!io_access_is_plain(&round->plan.access) && round->size > 0)
        TRY(io_buffer_resize(&round->packed, round->size));
    return round->domain < 0 ? 0 : allocate_domain(round);
}

static void message_has_ended(struct request *message)
{
    struct io_round *round = message->state;
    assert(round->unfinished > 0);
    if (--round->unfinished == 0 && round->waiter)
        progress_defer(round->waiter);
}

static void receive_has_ended(struct request *message)
{
    struct io_round *round = message->state;
    round->lacks_data |= message->status.bytes == 0;
    message_has_ended(message);
}

/* Sends are synchronous, so that no rank runs ahead and fills another's memory. */
static void start_message(struct io_round *round, bool sends, int rank, char *data, int64_t offset,
                          int64_t size)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    struct comm *comm = round->plan.comm;
    struct request *message = &round->messages[round->message_count];
    request_prepare(message);
    message->state = round;
    message->on_complete = sends ? message_has_ended : receive_has_ended;
    round->unfinished++;
    char *start = round->error ? NULL : data + offset;
    int64_t count = round->error ? 0 : size;
    int error = sends ? p2p_start_send(start, count, byte, rank, FILE_TAG_TWO_PHASE, comm,
                                       CHANNEL_INTERNAL, SEND_SYNCHRONOUS, message)
                      : p2p_start_receive(start, count, byte, rank, FILE_TAG_TWO_PHASE, comm,
                                          CHANNEL_INTERNAL, message);
    round->unfinished -= error != 0;
    round->message_count += error == 0;
    KEEP_FIRST(round->start_error, error);
}

void io_round_exchange(struct io_round *round)
{
    const struct io_plan *plan = &round->plan;
    const struct io_access *access = &plan->access;
    round->has_exchanged = true;
    int64_t offset = 0;
    FOR_EACH_CLIENT (client, round) {
        start_message(round, !access->writes, client->rank, round->others_data.data, offset,
                      client->next.size);
        offset += client->next.size;
    }
    bool in_place = io_access_is_plain(access);
    char *data = in_place ? datatype_start(access->type, access->buffer) : round->packed.data;
    offset = in_place ? round->done : 0;
    for (int64_t index = round->first_part; index < round->end_part; index++) {
        const struct domain_part *part = own_part(round, index);
        int rank = plan->aggregators.ranks[io_aggregator_index(plan, part->domain)];
        start_message(round, access->writes, rank, data, offset, part->size);
        offset += part->size;
    }
}

bool io_round_begin(struct io_round *round)
{
    if (!choose_round(round))
        return false;
    if (!round->error)
        round->error = allocate_buffers(round);
    round->message_count = 0;
    round->lacks_data = round->has_exchanged = false;
    return true;
}

/* After an error of its own, this rank truncates what it receives. */
int io_round_end_exchange(struct io_round *round)
{
    assert(round->unfinished == 0);
    round->waiter = NULL;
    TRY(round->start_error);
    for (int index = 0; index < round->message_count; index++) {
        int error = round->messages[index].status.error;
        if (error && !(round->error && error_class(error) == WEFT_ERR_TRUNCATE))
            return error;
    }
    return 0;
}

void io_round_end(struct io_round *round)
{
    assert(round->size <= round->plan.access.size - round->done);
    FOR_EACH_CLIENT (client, round)
        io_client_advance(&round->plan, client);
    round->done += round->size;
}
