/* From the command line to the job: how many ranks there are, and on which host each runs. */
#pragma once

#include "launcher/frontend/options.h"

/* Fills `job`, or exits with a message. Needs the parameters to be loaded. */
void plan_job(struct options *options);
