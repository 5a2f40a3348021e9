/* Waiting on a board when the host's ranks outnumber its CPUs. A round then costs what the switches
 * between processes cost, so the members keep them few. Which CPU a member runs on is left to the
 * kernel, as the program would see any change to a thread's affinity. */
#pragma once

#include "coll/shm/segment.h"

/* The first stage of a wait for all members, after which it is most often over. */
void crowd_wait(struct board_wait *wait);
