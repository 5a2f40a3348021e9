/* Comparing the notes of a collective in which all members must give the same.
 *
 * A member tells the next one only when its note differs from its last on that communicator. That
 * is enough: if all agreed before and now do not, one that has changed is followed by one that
 * differs from it. So a loop around one collective sends nothing. */
#pragma once

#include "tools/check/note.h"

void circles_init(void);

/* `number` counts the collectives of the intracommunicator. */
void circle_take_note(const struct comm *comm, uint32_t number, struct note note);
