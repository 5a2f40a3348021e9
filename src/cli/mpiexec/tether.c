#include "cli/mpiexec/tether.h"

#include "cli/mpiexec/service.h"

#include <stdlib.h>

static struct watch listening;

static void released(struct watch *tether)
{
    watch_close(tether);
    free(tether);
}

static void accept_waiting(struct watch *watch)
{
    for (int descriptor; (descriptor = service_accept(watch->descriptor)) >= 0;) {
        struct watch *tether = allocate(1, sizeof *tether);
        *tether = (struct watch){.descriptor = descriptor, .ready = released};
        watch_for(tether, POLLIN);
    }
}

void tethers_accept(void)
{
    accept_waiting(&listening);
}

void tethers_open(int listener)
{
    listening = (struct watch){.descriptor = listener, .ready = accept_waiting};
    watch_for(&listening, POLLIN);
}
