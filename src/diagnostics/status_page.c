#include "diagnostics/status_page.h"

#include "base/parameter.h"
#include "bootstrap/abstract_socket.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/python_stack.h"
#include "diagnostics/transfer_completion.h"

#include <sys/mman.h>
#include <sys/prctl.h>

_Alignas(CACHE_LINE) struct status_page status_page;

/* Yama lets only a process's ancestors look into it, which the agent's stack reader is not. */
static void allow_readers(void)
{
    pid_t agent = bootstrap_can_relay() ? socket_peer_credentials(bootstrap_descriptor()).pid : 0;
    if (parameters.allow_attach)
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    else if (agent > 0)
        prctl(PR_SET_PTRACER, agent, 0, 0, 0);
}

void status_page_publish(void)
{
    allow_readers();
    status_page.version = STATUS_PAGE_VERSION;
    status_page.rank = this_job.rank;
    status_page.size = this_job.size;
    status_page.has_agent = bootstrap_can_relay();
    status_page.job = this_job.id;
    status_page.python = (uintptr_t)&python_runtime;
    status_page.transfer_completion = transfer_completion_address();
    char name[64];
    snprintf(name, sizeof name, STATUS_PAGE_NAME "%p", (void *)&status_page);
    /* It stays open. Without it the rank runs on, but its status cannot be read. */
    (void)memfd_create(name, MFD_CLOEXEC);
}
