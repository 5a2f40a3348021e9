/* An agent's part of a census (launcher/frontend/status_query.h): it looks at the ranks of its
 * host. */
#pragma once

#include <stdint.h>

/* The number in MESSAGE_CENSUS that asks where the ranks are at once, because the job is ending. */
enum { LAST_CENSUS = -1 };

/* Begins MESSAGE_SIGHTING, and a struct sighting follows. */
typedef int64_t census_number;

/* Sends the launcher a sighting of each rank, now or after watching them for a while. */
void lookout_start(int32_t census);
