#include "bootstrap/host_table.h"

#include "base/error.h"
#include "bootstrap/method.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct table_mapping {
    char *start;
    size_t size;
};

static int table = -1;
static struct table_mapping host_map, addresses; /* both from the start of the table */

static struct table_mapping map(size_t size)
{
    struct stat file;
    if (fstat(table, &file) != 0 || (size_t)file.st_size < size)
        return (struct table_mapping){0};
    void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, table, 0);
    return start == MAP_FAILED ? (struct table_mapping){0} : (struct table_mapping){start, size};
}

static void unmap(struct table_mapping *mapping)
{
    if (mapping->start)
        munmap(mapping->start, mapping->size);
    *mapping = (struct table_mapping){0};
}

static void close_descriptor(void)
{
    if (table >= 0)
        close(table);
    table = -1;
}

static size_t host_map_size(void)
{
    return this_job.host_count > 1 ? this_job.size * sizeof(int32_t) : 0;
}

int host_table_open(int descriptor)
{
    table = descriptor;
    if (host_map_size() == 0)
        return 0;
    if (!(host_map = map(host_map_size())).start)
        return fail(WEFT_ERR_OTHER, "cannot map the launcher's table of hosts; raise the limits on "
                                    "open files and memory (ulimit -a)");
    bootstrap_state.host_of = (int32_t *)host_map.start;
    return 0;
}

void host_table_close(void)
{
    if (host_map.start)
        bootstrap_state.host_of = NULL;
    unmap(&host_map);
    unmap(&addresses);
    close_descriptor();
}

void host_table_map_addresses(size_t size)
{
    unmap(&addresses);
    if (size >= host_map_size() + this_job.size * sizeof(uint32_t))
        addresses = map(size);
    close_descriptor();
}

void host_table_unmap_addresses(void)
{
    unmap(&addresses);
}

bool host_table_find_address(int rank, uint8_t address[PUBLISHED_ADDRESS_LIMIT], size_t *size)
{
    if (!addresses.start)
        return false;
    size_t offset = ((const uint32_t *)(addresses.start + host_map_size()))[rank];
    struct address_record record;
    if (offset == 0 || !address_record_read(&record, addresses.start, addresses.size, offset) ||
        record.rank != rank)
        return false;
    memcpy(address, addresses.start + offset + sizeof record, record.size);
    *size = record.size;
    return true;
}
