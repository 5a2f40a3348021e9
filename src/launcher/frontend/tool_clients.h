/* The connections of `weft top` and `weft stacks`, each of which brings one request. */
#pragma once

#include "commands/common/status_reader.h"

/* `requested` is called when a request has come. */
void tool_clients_listen(void (*requested)(void));

bool tool_clients_await(enum tool_request request);

/* To all that await it. */
void tool_clients_answer(enum tool_request request, const void *body, size_t size);

/* Turns away those that come from now on. */
void tool_clients_refuse(void);
