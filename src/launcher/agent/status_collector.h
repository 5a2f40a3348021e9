/* An agent's part of a status query (frontend/status_query.h): it reads its ranks' status pages. */
#pragma once

#include <stdint.h>

/* The query for a job that is ending, which is answered at once. */
enum { STATUS_QUERY_FINAL = -1 };

/* Begins LAUNCHER_MSG_STATUS_REPLY, and a struct rank_snapshot follows. */
typedef int64_t status_query_id;

/* Sends the front end the status of each rank, at once or after sampling it for a while. */
void status_collector_start(int32_t query);
