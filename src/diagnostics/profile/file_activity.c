#include "diagnostics/profile/file_activity.h"

#include "base/clock.h"
#include "base/text_hash.h"
#include "diagnostics/profile/record.h"

#include <string.h>

enum { SLOTS = 2 * FILE_LIMIT };

static uint16_t slots[SLOTS]; /* a hash table of file numbers, counted from 1 */

static int number_of(const char *name)
{
    size_t length = strlen(name);
    name += length - MIN(length, FILE_NAME_SIZE - 1);
    struct file_summary *files = own_record->files;
    size_t slot = text_hash(TEXT_HASH_START, name) % SLOTS;
    for (; slots[slot]; slot = (slot + 1) % SLOTS)
        if (strcmp(files[slots[slot] - 1].name, name) == 0)
            return slots[slot] - 1;
    int number = (int)MIN(own_record->summary.file_count, FILE_LIMIT - 1);
    if (number < FILE_LIMIT - 1) {
        memcpy(files[number].name, name, strlen(name) + 1);
        slots[slot] = (uint16_t)(number + 1);
    }
    own_record->summary.file_count = number + 1;
    return number;
}

int file_activity_begin(const char *name)
{
    int number = number_of(name);
    int64_t now = clock_now();
    busy_time_begin(&own_record->in_file[number], now);
    busy_time_begin(&own_record->in_files, now);
    return number;
}

void file_activity_end(int number)
{
    int64_t now = clock_now();
    busy_time_end(&own_record->in_file[number], now);
    busy_time_end(&own_record->in_files, now);
}

void file_activity_end_access(const char *name, bool writes, int64_t bytes)
{
    int number = number_of(name);
    struct file_traffic *traffic = &own_record->files[number].traffic;
    *(writes ? &traffic->bytes_written : &traffic->bytes_read) += bytes;
    *(writes ? &traffic->writes : &traffic->reads) += bytes > 0;
    traffic->small_accesses += bytes > 0 && bytes < SMALL_ACCESS;
    file_activity_end(number);
}
