/* Finding and loading the transports that are libraries of their own. */
#pragma once

#include "transport/registry.h"

typedef void plugin_visitor(const char *name, const char *path);

/* The first folder that exists, or may exist, but could not be searched. */
struct plugin_search_failure {
    int cause; /* an errno, or 0 if there is no such folder */
    char text[WEFT_REASON_SIZE];
};

/* Calls `found` for each libweft_NAME.so in `transport_path`, then in Weft's own folder. */
void plugins_list(plugin_visitor *found, struct plugin_search_failure *failure);

/* Sets the entry's transport, or else its reason. */
void plugin_load(struct transport_entry *entry, const char *path);
