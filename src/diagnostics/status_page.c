#include "diagnostics/status_page.h"

#include "bootstrap/bootstrap.h"
#include "diagnostics/python_stack.h"

#include <sys/mman.h>

_Alignas(CACHE_LINE) struct status_page status_page;

void status_page_publish(void)
{
    status_page.version = STATUS_PAGE_VERSION;
    status_page.rank = this_job.rank;
    status_page.size = this_job.size;
    status_page.has_agent = bootstrap_can_relay();
    status_page.job = this_job.id;
    status_page.python = (uintptr_t)&python_runtime;
    char name[64];
    snprintf(name, sizeof name, STATUS_PAGE_NAME "%p", (void *)&status_page);
    /* It stays open. Without it the rank runs on, but its status cannot be read. */
    (void)memfd_create(name, MFD_CLOEXEC);
}
