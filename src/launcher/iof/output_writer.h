/* The launcher's standard output and error. What a slow reader has yet to take waits in one queue,
 * so lines stay whole when both go to one place, and the launcher stays awake to signals. */
#pragma once

#include "launcher/tree/link.h"

/* Whether each line of a rank is led by its number. */
extern bool console_tags_lines;

void console_start(void);

/* Takes a MESSAGE_STDOUT or MESSAGE_STDERR. */
void console_write(const struct message *message);

/* While a rank's line is unfinished, the others' output waits a moment for its end. These end that
 * wait: if the line is this rank's, and in any case. */
void console_rank_ended(int rank);
void console_release(void);

/* Writes what can be written now, and holds or releases the ranks' output. True if none is left. */
bool console_flush(void);

/* Drops what a stuck reader has not taken, so that the other stream still gets what is behind it.
 */
void console_abandon(void);
