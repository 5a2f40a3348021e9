#include "objects/comm.h"

struct comm_extensions comm_extensions;

void comm_extension_register(struct comm_extension *extension)
{
    extension->slot = comm_extensions.count++;
    comm_extensions.by_slot[extension->slot] = extension;
}
