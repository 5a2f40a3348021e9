#include "objects/comm.h"

#include <assert.h>

struct comm_extensions comm_extensions;

void comm_extension_register(struct comm_extension *extension)
{
    assert(comm_extensions.count < COMM_EXTENSION_LIMIT);
    extension->slot = comm_extensions.count++;
    comm_extensions.by_slot[extension->slot] = extension;
}
