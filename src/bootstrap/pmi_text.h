/* Reading what a PMI server writes: lines of "key=value" words, and its map of ranks to hosts. */
#pragma once

#include "base/compiler.h"

/* Copies the value of a key. False if the line lacks it, or if it does not fit. */
bool pmi_field(const char *line, const char *key, char *value, size_t room);

/* `otherwise` unless the value is a number. */
int pmi_number(const char *line, const char *key, int otherwise);

/* Reads "(vector,(0,2,4),[2,(3,2,1)]x2)": blocks of first host, hosts and ranks on each, a host
 * with one rank, and repeats. The whole repeats until all ranks have a host. False if malformed. */
bool pmi_mapping(const char *text, int32_t *host_of, int size);
