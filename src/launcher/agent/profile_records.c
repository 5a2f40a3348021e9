#include "launcher/agent/profile_records.h"

#include "base/clock.h"
#include "launcher/tree/route.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct mapped_record {
    struct rank_record *record; /* NULL if there is none */
    size_t size;
} * records; /* as `ranks` */

static void unmap(struct mapped_record *mapped)
{
    if (mapped->record)
        munmap(mapped->record, mapped->size);
    mapped->record = NULL;
}

/* A private mapping shows what the rank writes, until this process writes to the same page. */
static struct mapped_record map_file(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return (struct mapped_record){0};
    struct stat file;
    void *memory = MAP_FAILED;
    if (fstat(descriptor, &file) == 0 && file.st_size >= (off_t)sizeof(struct rank_record))
        memory = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                      descriptor, 0);
    close(descriptor);
    return memory == MAP_FAILED ? (struct mapped_record){0}
                                : (struct mapped_record){memory, file.st_size};
}

bool profile_records_map(const struct local_rank *rank, const struct launcher_message *message)
{
    int32_t descriptor;
    if (!launcher_message_read(message, &descriptor, sizeof descriptor))
        return false;
    if (!records)
        records = xcalloc(ranks.count, sizeof *records);
    struct mapped_record *mapped = &records[rank - ranks.items];
    char *path = xasprintf("/proc/%d/fd/%d", rank->program, descriptor);
    unmap(mapped); /* of an earlier program */
    *mapped = map_file(path);
    free(path);
    return true;
}

static void send_part(int rank, int kind, const void *content, size_t size)
{
    struct profile_part part;
    memset(&part, 0, sizeof part);
    part.kind = kind;
    part.event_count = kind == PART_EVENTS ? (int32_t)(size / sizeof *part.events) : 0;
    memcpy(&part.job, content, size);
    size += offsetof(struct profile_part, job);
    while (size > 0 && ((const char *)&part)[size - 1] == 0)
        size--;
    route_send(LAUNCHER_MSG_PROFILE_PART, rank, PARTY_FRONTEND, &part, size);
}

static void send_record(int rank, const struct rank_record *record)
{
    const struct rank_summary summary = record->summary;
    const int64_t most_events = COUNT_OF(((struct profile_part *)NULL)->events);
    if (rank == 0)
        send_part(rank, PART_JOB, &record->job, sizeof record->job);
    send_part(rank, PART_SUMMARY, &summary, sizeof summary);
    for (int64_t i = 0; i < summary.site_count; i++)
        send_part(rank, PART_SITE, &record->sites[i], sizeof *record->sites);
    for (int64_t i = 0; i < summary.file_count; i++)
        send_part(rank, PART_FILE, &record->files[i], sizeof *record->files);
    for (int64_t i = 0; i < summary.event_count; i += most_events)
        send_part(rank, PART_EVENTS, &record->events[i],
                  MIN(summary.event_count - i, most_events) * sizeof *record->events);
}

void profile_records_send(const struct local_rank *rank)
{
    struct mapped_record *mapped = records ? &records[rank - ranks.items] : NULL;
    if (!mapped || !mapped->record)
        return;
    if (!mapped->record->is_delivered &&
        rank_record_recover(mapped->record, mapped->size, clock_now()))
        send_record(rank->number, mapped->record);
    else if (mapped->record->is_delivered && rank->number == 0)
        send_part(0, PART_DELIVERED, "", 0);
    unmap(mapped);
}
