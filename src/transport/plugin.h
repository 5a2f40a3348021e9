/* Finding and loading the transports that are libraries of their own. */
#pragma once

#include "transport/registry.h"

/* Calls `found` for each libweft_NAME.so in `transport_path`, then in Weft's own folder. */
void plugins_list(void (*found)(const char *name, const char *path));

/* Sets the entry's transport, or else its reason. */
void plugin_load(struct transport_entry *entry, const char *path);
