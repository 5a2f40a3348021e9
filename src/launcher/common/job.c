#include "launcher/common/job.h"

#include <string.h>

struct job job;

int job_application_of(int rank)
{
    int number = 0;
    while (rank >= job.applications[number].size)
        rank -= job.applications[number++].size;
    return number;
}

int job_first_host_with_ranks(void)
{
    static int first = -1;
    for (int rank = 0; first < 0 && rank < job.options.size; rank++)
        if (job.host_of[rank] == 0)
            first = 0;
    return first = first < 0 ? 1 : first;
}

static void put_number(struct buffer *body, int32_t number)
{
    buffer_append(body, &number, sizeof number);
}

static void put_text(struct buffer *body, const char *text)
{
    buffer_append(body, text, strlen(text) + 1);
}

static void put_strings(struct buffer *body, const struct strings *list)
{
    put_number(body, list->count);
    for (int i = 0; i < list->count; i++)
        put_text(body, list->items[i]);
}

static bool is_environment_needed(int host, int hosts_end)
{
    const int32_t *next = job.host_of;
    for (int i = 0; i < job.application_count; i++)
        for (int k = 0; k < job.applications[i].size; k++, next++)
            if (job.applications[i].inherits && *next >= host && *next < hosts_end)
                return true;
    return false;
}

void job_encode(struct buffer *body, int host, int hosts_end)
{
    buffer_append(body, &job.options, sizeof job.options);
    put_strings(body,
                is_environment_needed(host, hosts_end) ? &job.environment : &(struct strings){0});
    put_strings(body, &job.hosts);
    put_strings(body, &job.remote_shell);
    put_text(body, job.agent_path);
    put_number(body, host);
    put_number(body, hosts_end);
    put_number(body, job.application_count);
    for (int i = 0; i < job.application_count; i++) {
        put_number(body, job.applications[i].size);
        put_number(body, job.applications[i].inherits);
        put_strings(body, &job.applications[i].arguments);
        put_strings(body, &job.applications[i].settings);
        put_text(body, job.applications[i].directory);
    }
    buffer_append(body, job.host_of, job.options.size * sizeof *job.host_of);
}

/* Once it has failed, a reader gives the lowest numbers allowed and empty texts. */
struct reader {
    const char *next;
    size_t left;
    bool failed;
};

static const char *take(struct reader *reader, size_t size)
{
    reader->failed |= size > reader->left;
    if (reader->failed)
        return NULL;
    reader->left -= size;
    reader->next += size;
    return reader->next - size;
}

static int take_number(struct reader *reader, int lowest, int highest)
{
    int32_t number = lowest;
    const char *bytes = take(reader, sizeof number);
    if (bytes)
        memcpy(&number, bytes, sizeof number);
    reader->failed |= number < lowest || number > highest;
    return reader->failed ? lowest : number;
}

static const char *take_text(struct reader *reader)
{
    const char *text = take(reader, strnlen(reader->next, reader->left) + 1);
    return text ? text : "";
}

static void take_strings(struct reader *reader, struct strings *list, int fewest)
{
    for (int count = take_number(reader, fewest, INT32_MAX); count > 0 && !reader->failed; count--)
        strings_add(list, take_text(reader));
}

static void take_applications(struct reader *reader)
{
    int unassigned = job.options.size;
    job.application_count = take_number(reader, 1, unassigned);
    job.applications = allocate(job.application_count, sizeof *job.applications);
    for (int i = 0; i < job.application_count && !reader->failed; i++) {
        struct application *application = &job.applications[i];
        application->size = take_number(reader, 1, unassigned);
        unassigned -= application->size;
        application->inherits = take_number(reader, 0, 1);
        take_strings(reader, &application->arguments, 1);
        take_strings(reader, &application->settings, 0);
        application->directory = text_format("%s", take_text(reader));
    }
    reader->failed |= unassigned != 0;
}

static bool options_are_sound(const struct job_options *options)
{
    return options->size >= 1 && options->size <= PROTOCOL_RANK_LIMIT && options->fan_out >= 1 &&
           options->binding >= BIND_AUTO && options->binding <= BIND_PACKAGE &&
           options->cores_per_rank >= 1 && options->host_timeout >= 0;
}

bool job_decode(const struct message *message)
{
    struct reader reader = {message->body, message->size, false};
    const char *options = take(&reader, sizeof job.options);
    if (!options || !options_are_sound(memcpy(&job.options, options, sizeof job.options)))
        return false;
    take_strings(&reader, &job.environment, 0);
    take_strings(&reader, &job.hosts, 2);
    take_strings(&reader, &job.remote_shell, 1);
    job.agent_path = text_format("%s", take_text(&reader));
    job.host = take_number(&reader, 1, job.hosts.count - 1);
    job.hosts_end = take_number(&reader, job.host + 1, job.hosts.count);
    take_applications(&reader);
    job.host_of = allocate(job.options.size, sizeof *job.host_of);
    for (int rank = 0; rank < job.options.size; rank++)
        job.host_of[rank] = take_number(&reader, 0, job.hosts.count - 1);
    return !reader.failed && reader.left == 0;
}
