#include "io/two_phase_plan.h"

#include "io/aggregators.h"
#include "progress/global_lock.h"

#include <assert.h>
#include <stdlib.h>

static int no_memory(void)
{
    return fail_no_memory("a collective file access");
}

/* Shortens a read to what the file has. */
static int stop_at_end(struct io_access *access)
{
    int64_t file_size;
    global_unlock();
    int error = disk_size(access->file, &file_size);
    global_lock();
    if (!error)
        access->size =
            view_bytes_before(&access->file->view, access->position, access->size, file_size);
    return error;
}

/* The bytes at the start of a request that lie in one domain. */
static struct domain_part first_part(const struct io_plan *plan, const struct domain_request *rest)
{
    int64_t domain = view_offset(&rest->view, rest->position) / plan->domain_size;
    int64_t end = (domain + 1) * plan->domain_size;
    return (struct domain_part){
        .domain = domain,
        .position = rest->position,
        .size = view_bytes_before(&rest->view, rest->position, rest->size, end)};
}

static void skip(struct domain_request *rest, int64_t size)
{
    assert(size > 0 && size <= rest->size);
    rest->position += size;
    rest->size -= size;
}

static int list_parts(struct io_plan *plan, struct domain_request rest)
{
    while (rest.size > 0) {
        struct domain_part part = first_part(plan, &rest);
        TRY(io_buffer_append(&plan->parts, &part, sizeof part));
        skip(&rest, part.size);
    }
    return 0;
}

/* `firsts` starts as null pointers, and gets each aggregator's first part. */
static void link_parts(struct io_plan *plan, const struct domain_part **firsts)
{
    struct domain_part *parts = (struct domain_part *)plan->parts.data;
    for (int64_t index = plan->parts.size / (int64_t)sizeof *parts - 1; index >= 0; index--) {
        const struct domain_part **first = &firsts[io_aggregator_index(plan, parts[index].domain)];
        parts[index].next = *first;
        *first = &parts[index];
    }
}

static int describe_parts(struct io_plan *plan, const struct domain_request *whole)
{
    struct alltoallv_buffer *out = &plan->descriptions;
    const struct domain_part **firsts = calloc((size_t)plan->aggregators.count, sizeof(void *));
    if (!firsts)
        return no_memory();
    link_parts(plan, firsts);
    struct domain_request_encoder encoder;
    int error = domain_request_encoder_open(&encoder, whole);
    for (int index = 0; index < plan->aggregators.count && !error; index++) {
        int rank = plan->aggregators.ranks[index];
        out->starts[rank] = out->bytes.size;
        if (firsts[index])
            error = domain_request_encode(&encoder, firsts[index], &out->bytes);
        out->sizes[rank] = out->bytes.size - out->starts[rank];
    }
    domain_request_encoder_close(&encoder);
    free(firsts);
    return error;
}

static bool open_tables(struct alltoallv_buffer *buffer, int ranks)
{
    buffer->sizes = calloc(2 * (size_t)ranks, sizeof *buffer->sizes);
    buffer->starts = buffer->sizes ? buffer->sizes + ranks : NULL;
    return buffer->sizes;
}

static void close_tables(struct io_plan *plan)
{
    free(plan->descriptions.sizes);
    free(plan->descriptions.bytes.data);
    free(plan->others_descriptions.sizes);
    free(plan->others_descriptions.bytes.data);
    plan->descriptions = plan->others_descriptions = (struct alltoallv_buffer){0};
}

int io_plan_open(struct io_plan *plan, int64_t low)
{
    struct io_access *access = &plan->access;
    TRY(file_find_aggregators(access->file));
    plan->aggregators = access->file->aggregators;
    plan->domain_size = io_domain_size(&access->file->hints);
    plan->first_domain = low / plan->domain_size;
    plan->own_index = plan->aggregators.count - 1;
    while (plan->own_index >= 0 && plan->aggregators.ranks[plan->own_index] != plan->comm->rank)
        plan->own_index--;
    if (!open_tables(&plan->descriptions, plan->comm->size) ||
        !open_tables(&plan->others_descriptions, plan->comm->size))
        return no_memory();
    if (!access->writes)
        TRY(stop_at_end(access));
    struct domain_request whole = {access->file->view, access->position, access->size};
    TRY(list_parts(plan, whole));
    return describe_parts(plan, &whole);
}

void io_plan_close(struct io_plan *plan)
{
    close_tables(plan);
    for (int index = 0; index < plan->client_count; index++)
        datatype_release(plan->clients[index].rest.view.layout);
    free(plan->clients);
    free(plan->parts.data);
}

int io_plan_allocate(struct io_plan *plan)
{
    struct alltoallv_buffer *in = &plan->others_descriptions;
    int64_t total = 0;
    size_t clients = 0;
    for (int rank = 0; rank < plan->comm->size; rank++) {
        int64_t size = in->sizes[rank];
        if (size < 0 || size > INT64_MAX / 2 - total || (size > 0 && plan->own_index < 0))
            return fail(WEFT_ERR_IO,
                        "rank %d announced an impossible part of a collective access; check that "
                        "all ranks make the same collective calls on the file",
                        rank);
        in->starts[rank] = total;
        total += size;
        clients += size > 0;
    }
    if (clients > 0 && !(plan->clients = calloc(clients, sizeof *plan->clients)))
        return no_memory();
    return io_buffer_resize(&in->bytes, total);
}

int io_plan_decode(struct io_plan *plan)
{
    const struct alltoallv_buffer *in = &plan->others_descriptions;
    for (int rank = 0; rank < plan->comm->size; rank++) {
        if (in->sizes[rank] == 0)
            continue;
        struct io_client *client = &plan->clients[plan->client_count];
        TRY(domain_request_decode(in->bytes.data + in->starts[rank], in->sizes[rank],
                                  plan->first_domain * plan->domain_size, &client->rest));
        plan->client_count++;
        client->rank = rank;
        io_client_advance(plan, client);
    }
    close_tables(plan);
    return 0;
}

void io_client_advance(const struct io_plan *plan, struct io_client *client)
{
    struct domain_request *rest = &client->rest;
    int count = plan->aggregators.count;
    while (rest->size > 0) {
        int64_t domain = view_offset(&rest->view, rest->position) / plan->domain_size;
        int64_t ahead =
            ((int64_t)plan->own_index - io_aggregator_index(plan, domain) + count) % count;
        if (ahead == 0) {
            client->next = first_part(plan, rest);
            skip(rest, client->next.size);
            return;
        }
        skip(rest, view_bytes_before(&rest->view, rest->position, rest->size,
                                     (domain + ahead) * plan->domain_size));
    }
    client->next.size = 0;
}
