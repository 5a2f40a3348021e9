/* Maps ranks to hosts: how many ranks there are, and on which host each runs. */
#pragma once

#include "launcher/frontend/options.h"

/* Fills the sizes, the hosts and the host map of `job`, or exits with a message. */
void mapping_assign_hosts(struct launch_options *options);
