#include "launcher/agent/host_table_writer.h"

#include "bootstrap/host_table.h"
#include "launcher/common/job.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int table = -1;
static size_t host_map_size;
static struct byte_queue records;

/* A write beyond the limit on file sizes would raise SIGXFSZ. */
static bool write_at(size_t offset, const void *bytes, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur)
        return false;
    return pwrite(table, bytes, size, (off_t)offset) == (ssize_t)size;
}

void host_table_writer_open(void)
{
    struct byte_queue host_map = {0};
    job_encode_host_map(&host_map);
    host_map_size = host_map.size;
    table = memfd_create("weft-host-table", MFD_CLOEXEC);
    if (table >= 0 && host_map.size > 0 && !write_at(0, host_map.memory, host_map.size)) {
        close(table);
        table = -1;
    }
    byte_queue_clear(&host_map);
}

int host_table_writer_descriptor(void)
{
    return table;
}

void host_table_writer_add(const struct launcher_message *message)
{
    if (table >= 0)
        byte_queue_append(&records, message->body, message->size);
}

/* `start` is where the records will lie in the table. */
static void find_records(uint32_t *offsets, size_t start)
{
    struct address_record record;
    for (size_t done = 0; address_record_read(&record, records.memory, records.size, done);
         done += sizeof record + record.size)
        if (record.rank >= 0 && record.rank < job.options.size)
            offsets[record.rank] = (uint32_t)(start + done);
}

size_t host_table_writer_commit(void)
{
    if (records.size == 0)
        return 0;
    uint32_t *offsets = xcalloc(job.options.size, sizeof *offsets);
    size_t offsets_size = job.options.size * sizeof *offsets;
    size_t start = host_map_size + offsets_size, size = start + records.size;
    find_records(offsets, start);
    bool written = write_at(host_map_size, offsets, offsets_size) &&
                   write_at(start, records.memory, records.size);
    free(offsets);
    byte_queue_clear(&records);
    return written ? size : 0;
}
