/* The agent's side of the table that its ranks share (bootstrap/host_table.h). */
#pragma once

#include "launcher/common/channel.h"

/* Writes the host map. */
void host_table_writer_open(void);

/* -1 if the table could not be made, as under `ulimit -f 0`. */
int host_table_writer_descriptor(void);

/* Keeps the front end's LAUNCHER_MSG_ADDRESSES until the barrier opens. */
void host_table_writer_add(const struct launcher_message *message);

/* Replaces the table's addresses with those, and returns its size. 0 if there are none, or if they
 * cannot be written, in which case the ranks fetch them. */
size_t host_table_writer_commit(void);
