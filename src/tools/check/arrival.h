/* What becomes of the program's messages: they meet a receive, whose type must suit, or none. */
#pragma once

void arrivals_start(void);

/* Reports the messages that have come since the last poll, and that nobody will receive. */
void arrivals_stop(void);
