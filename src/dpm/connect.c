#include "dpm/connect.h"

#include "base/parameter.h"
#include "comm/properties.h"
#include "comm/record.h"
#include "dpm/calls.h"
#include "dpm/launch.h"
#include "dpm/parting.h"
#include "dpm/port.h"
#include "p2p/peer.h"
#include "p2p/request.h"

#include <unistd.h>

int weft_open_port(char *port_name)
{
    return port_open(port_name);
}

int weft_close_port(const char *port_name)
{
    return port_close(port_name);
}

int comm_bridge_over_socket(struct comm *local, int root, struct socket_line *line, int root_error,
                            struct comm **inter)
{
    int error = comm_bridge(local, root, &line->base, root_error, inter);
    if (local->rank == root && !root_error)
        close(line->descriptor);
    return error;
}

static int64_t deadline_from(const struct info *info, int64_t usual_seconds)
{
    return port_deadline(info_get_number(info, "timeout", usual_seconds));
}

int weft_comm_accept(const char *port_name, struct info *info, int root, struct comm *comm,
                     struct comm **newcomm)
{
    TRY(comm_require_intra(comm));
    struct socket_line line = {0};
    int error = 0;
    if (comm->rank == root)
        error = port_accept(port_name, deadline_from(info, 0), NULL, &line);
    return comm_bridge_over_socket(comm, root, &line, error, newcomm);
}

int weft_comm_connect(const char *port_name, struct info *info, int root, struct comm *comm,
                      struct comm **newcomm)
{
    TRY(comm_require_intra(comm));
    struct socket_line line = {0};
    int error = 0;
    if (comm->rank == root)
        error =
            port_connect(port_name, NULL, deadline_from(info, parameters.connect_timeout), &line);
    return comm_bridge_over_socket(comm, root, &line, error, newcomm);
}

int weft_comm_join(int fd, struct comm **intercomm)
{
    struct comm *self = object_find(OBJECT_COMM, WEFT_COMM_SELF);
    if (!self)
        return fail(WEFT_ERR_OTHER, "this call belongs to no session; call MPI_Init first");
    struct socket_line line = socket_line_over(fd, NO_DEADLINE);
    return comm_bridge(self, 0, &line.base, 0, intercomm);
}

struct pending {
    const struct request *request;
    const struct comm *comm;
};

/* The request's record may be given to another operation meanwhile. */
static bool is_over(void *argument)
{
    const struct pending *pending = argument;
    const struct request *request = pending->request;
    bool exists = request->object.references > 0 || request->freed;
    return !exists || request->owner != &pending->comm->object || request->complete ||
           request->inactive;
}

static bool has_member_of(const struct group *group, uint64_t job)
{
    for (int rank = 0; group && rank < group->size; rank++)
        if (process_name(group_process(group, rank)).job == job)
            return true;
    return false;
}

/* Windows and files count too, as each has a communicator of its own. */
static bool stays_connected(uint64_t job, const void *context)
{
    const struct comm *leaving = context;
    for (uint32_t index = 0; index < object_tables[OBJECT_COMM].capacity; index++) {
        const struct comm *comm = object_find(OBJECT_COMM, index);
        if (comm && comm != leaving && comm != leaving->local && !comm->freed &&
            (has_member_of(comm->group, job) || has_member_of(comm->remote_group, job)))
            return true;
    }
    return false;
}

/* A spawned job that fails before this ends this one, which not every transport would notice. */
static void release_launches(const struct comm *comm)
{
    launches_review(stays_connected, comm);
}

static int finish_operations(struct comm *comm)
{
    for (uint32_t index = 0; index < object_tables[OBJECT_REQUEST].capacity; index++) {
        struct pending pending = {object_find(OBJECT_REQUEST, index), comm};
        if (pending.request && !is_over(&pending))
            progress_wait(is_over, NULL, &pending);
    }
    return parting_run(comm, release_launches);
}

int weft_comm_disconnect(struct comm **comm)
{
    TRY(comm_free(comm, finish_operations));
    parting_forget_unused();
    return 0;
}
