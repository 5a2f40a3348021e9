#include "dpm/dpm.h"

#include "dpm/names.h"
#include "dpm/parting.h"
#include "dpm/port.h"
#include "dpm/spawn.h"
#include "dpm/tie.h"
#include "objects/comm.h"

/* An intercommunicator's own group is held by comm->local. */
static void hold_members(struct comm *comm)
{
    ties_hold(comm->remote_group);
}

static void release_members(struct comm *comm)
{
    parent_note_end(comm);
    if (comm->group)
        ties_release(comm->remote_group);
}

void dpm_init(void)
{
    static struct comm_extension extension = {.has_groups = hold_members,
                                              .destroy = release_members};
    comm_extension_register(&extension);
    ties_init();
    parting_init();
}

void dpm_stop(void)
{
    ties_stop();
    ports_close_all();
    names_unpublish_all();
}
