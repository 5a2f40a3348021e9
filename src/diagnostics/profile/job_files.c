#include "diagnostics/profile/job_files.h"

#include "base/clock.h"
#include "base/error.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static void add_traffic(struct file_traffic *sum, const struct file_traffic *part)
{
    sum->bytes_read += part->bytes_read;
    sum->bytes_written += part->bytes_written;
    sum->reads += part->reads;
    sum->writes += part->writes;
    sum->small_accesses += part->small_accesses;
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const struct profile_file *)one)->summary.name,
                  ((const struct profile_file *)other)->summary.name);
}

/* NULL when memory has run out. */
static struct profile_file *find_file(struct job_files *files, const char *name)
{
    struct profile_file key = {0};
    memcpy(key.summary.name, name, strnlen(name, FILE_NAME_SIZE - 1));
    struct profile_file **found = tfind(&key, &files->tree, compare_names);
    if (found)
        return *found;
    if (*name && files->count >= JOB_FILE_LIMIT)
        return find_file(files, "");
    if (!files->list && !(files->list = calloc(JOB_FILE_LIMIT + 1, sizeof(struct profile_file *))))
        return NULL;
    struct profile_file *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;
    *fresh = key;
    if (tsearch(fresh, &files->tree, compare_names))
        return files->list[files->count++] = fresh;
    free(fresh);
    return NULL;
}

int job_files_merge(struct job_files *files, const struct profile_file *part)
{
    struct profile_file *file = find_file(files, part->summary.name);
    if (!file)
        return fail_no_memory("the profile");
    if (file->ranks == 0 || part->summary.time > file->summary.time) {
        file->summary.time = part->summary.time;
        file->slowest_rank = part->slowest_rank;
    }
    file->ranks += part->ranks;
    add_traffic(&file->summary.traffic, &part->summary.traffic);
    add_traffic(&files->total, &part->summary.traffic);
    return 0;
}

static int compare_times(const void *first, const void *second)
{
    const struct file_summary *one = &(*(struct profile_file *const *)first)->summary,
                              *other = &(*(struct profile_file *const *)second)->summary;
    if (!*one->name || !*other->name)
        return !*one->name - !*other->name;
    return (one->time < other->time) - (one->time > other->time);
}

void job_files_sort(struct job_files *files)
{
    if (files->count > 0)
        qsort(files->list, files->count, sizeof(struct profile_file *), compare_times);
}

void job_files_clear(struct job_files *files)
{
    tdestroy(files->tree, free);
    free(files->list);
    *files = (struct job_files){0};
}

int64_t file_rate(const struct file_traffic *traffic, int64_t time)
{
    double bytes = (double)traffic->bytes_read + (double)traffic->bytes_written;
    return time > 0 ? (int64_t)MIN(bytes * SECOND / (double)time, 0x1p62) : 0;
}
