/* The far end of a detour (launcher/tree/reconnect.h). */
#pragma once

/* In an agent: tells the one above where it can be reached, and moves its link when asked to. */
void detour_offer(void);

/* The main function of the relay between a login's standard streams and the agent. */
int detour_relay_main(const char *number_text);
