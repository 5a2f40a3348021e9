#include "dpm/dpm.h"

#include "dpm/connected.h"
#include "dpm/disconnect_protocol.h"
#include "dpm/name_service.h"
#include "dpm/port.h"
#include "dpm/spawn.h"
#include "objects/comm.h"

/* An intercommunicator's own group is held by comm->local. */
static void retain_members(struct comm *comm)
{
    connected_retain_group(comm->remote_group);
}

static void forget_if_parent(struct comm *comm)
{
    parent_comm_destroyed(comm);
}

static void release_members(struct comm *comm)
{
    connected_release_group(comm->remote_group);
}

void dpm_init(void)
{
    static struct comm_extension extension = {
        .has_groups = retain_members, .destroy = forget_if_parent, .drops_groups = release_members};
    comm_extension_register(&extension);
    connected_init();
    disconnect_init();
}

void dpm_stop(void)
{
    connected_stop();
    ports_close_all();
    name_service_unpublish_all();
}
