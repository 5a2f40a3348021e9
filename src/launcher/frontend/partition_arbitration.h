/* Ranks that have lost contact with each other, in a job that goes on. One of the two must die for
 * the others to agree, and the launcher chooses which.
 *
 * That is the accused, unless the accuser's host has fallen out with more hosts than the accused's
 * has. Otherwise a host whose own network is dead could have the whole job killed. */
#pragma once

#include <stdbool.h>

void disputes_add(int accuser, int accused);

/* `host_answers` is false for a rank that is lost with its host, which blames nobody else. */
void disputes_note_ending(int rank, bool host_answers);
