/* Turns the parsed command line and the parameters into `job`. */
#pragma once

#include "launcher/frontend/options.h"

/* Fills `job`, or exits with a message. Needs the parameters to be loaded. */
void job_setup(struct launch_options *options);
