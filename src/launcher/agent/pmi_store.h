/* The keys and values of launcher/agent/pmi_server.h. The launcher collects what ranks put, and
 * hands it to every agent before the next barrier opens, so a rank gets a value from its own host.
 */
#pragma once

#include "launcher/tree/link.h"

void pmi_store_put(int rank, const char *key, const char *value);

/* NULL if there is none. */
const char *pmi_store_get(const char *key);

/* In the launcher: takes MESSAGE_PMI_VALUES from an agent; sends all of them to the agents. */
void pmi_store_collect(const struct message *message);
void pmi_store_spread(void);

/* In an agent: takes those. False if they are malformed. */
bool pmi_store_learn(const struct message *message);
