/* Checks the program's messages at the receiver: reports one whose type does not suit its receive,
 * and one that is never received. */
#pragma once

void check_messages_start(void);

/* Reports the messages that have come since the last poll, and that nobody will receive. */
void check_messages_stop(void);
