/* A rank's view of the table that its agent keeps in a memfd, and that a host's ranks map
 * read-only. The table has these parts, in this order:
 *
 * - with several hosts, the host map: an int32_t for each rank, complete before any rank starts
 * - for each rank, the uint32_t offset in the table of its record, or 0 if it has none
 * - the records: struct address_record, each followed by its address, and so not aligned
 *
 * The agent writes the last two before it opens a barrier that has brought addresses. That happens
 * once for each MPI program that the ranks run, when no rank uses the addresses of the one before.
 */
#pragma once

#include "bootstrap/bootstrap.h"

#include <string.h>

struct address_record {
    int32_t rank;
    uint32_t size;
};

/* False unless a record and its address lie within the bytes. */
static inline bool address_record_read(struct address_record *record, const char *bytes,
                                       size_t size, size_t offset)
{
    if (offset + sizeof *record > size)
        return false;
    memcpy(record, bytes + offset, sizeof *record);
    return record->size <= PUBLISHED_ADDRESS_LIMIT &&
           record->size <= size - offset - sizeof *record;
}

/* Takes over the descriptor (or -1), and with several hosts sets bootstrap_state.host_of. */
int host_table_open(int descriptor);
void host_table_close(void);

/* The table now has the addresses, and this size. */
void host_table_map_addresses(size_t size);
void host_table_unmap_addresses(void);

/* False if the address has to be fetched from the launcher. */
bool host_table_find_address(int rank, uint8_t address[PUBLISHED_ADDRESS_LIMIT], size_t *size);
