#include "dpm/connect.h"

#include "base/parameter.h"
#include "comm/construct.h"
#include "dpm/calls.h"
#include "dpm/port.h"
#include "objects/info.h"

#include <unistd.h>

int weft_open_port(char *port_name)
{
    return port_open(port_name);
}

int weft_close_port(const char *port_name)
{
    return port_close(port_name);
}

int intercomm_setup_over_socket(struct comm *local, int root, struct leader_socket *channel,
                                int root_error, struct comm **inter)
{
    int error = intercomm_setup(local, root, &channel->base, root_error, inter);
    if (local->rank == root && !root_error)
        close(channel->descriptor);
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
    struct leader_socket channel = {0};
    int error = 0;
    if (comm->rank == root)
        error = port_accept(port_name, deadline_from(info, 0), NULL, &channel);
    return intercomm_setup_over_socket(comm, root, &channel, error, newcomm);
}

int weft_comm_connect(const char *port_name, struct info *info, int root, struct comm *comm,
                      struct comm **newcomm)
{
    TRY(comm_require_intra(comm));
    struct leader_socket channel = {0};
    int error = 0;
    if (comm->rank == root)
        error = port_connect(port_name, NULL, deadline_from(info, parameters.connect_timeout),
                             &channel);
    return intercomm_setup_over_socket(comm, root, &channel, error, newcomm);
}

int weft_comm_join(int fd, struct comm **intercomm)
{
    struct comm *self = object_find(OBJECT_COMM, WEFT_COMM_SELF);
    if (!self)
        return fail(WEFT_ERR_OTHER, "this call belongs to no session; call MPI_Init first");
    struct leader_socket channel = leader_socket_over(fd, NO_DEADLINE);
    return intercomm_setup(self, 0, &channel.base, 0, intercomm);
}
