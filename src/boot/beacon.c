#include "boot/beacon.h"

#include "boot/boot.h"

#include <sys/mman.h>

_Alignas(CACHE_LINE) struct beacon beacon;

void beacon_light(void)
{
    beacon.version = BEACON_VERSION;
    beacon.rank = boot_job.rank;
    beacon.size = boot_job.size;
    beacon.has_agent = boot_can_relay();
    beacon.job = boot_job.id;
    char name[64];
    snprintf(name, sizeof name, BEACON_NAME "%p", (void *)&beacon);
    /* It stays open. Without it the rank only cannot be watched. */
    (void)memfd_create(name, MFD_CLOEXEC);
}
