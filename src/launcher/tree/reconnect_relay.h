/* The child's end of a reconnect (reconnect.h). */
#pragma once

/* In an agent: sends the parent its addresses, and moves the channel when asked to. */
void reconnect_listen(void);

/* The main function of the relay between a login's standard streams and the agent. */
int reconnect_relay_main(const char *number_text);
