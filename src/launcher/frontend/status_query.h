/* The launcher's view of where all ranks are: for `weft top`, and for a job that is cut short. */
#pragma once

#include "launcher/tree/link.h"

/* Lets `weft top` connect. */
void census_open(void);

/* Call before the ranks are told to stop. Says where they were, once the agents have answered. */
void census_take_last(void);

/* Says so now, if that is still to be done. */
void census_close(void);

/* False if the MESSAGE_SIGHTING is malformed. */
bool census_receive(const struct message *message);
