/* The event loop of the front end and of each agent, whose failures end the process. */
#pragma once

#include "base/clock.h"
#include "base/event_loop.h"
#include "base/list.h"

extern struct event_loop main_loop;

/* As event_watch_set. */
void main_loop_watch(struct event_watch *watch, uint32_t events);

/* True if the descriptor is ready now, as files always are; otherwise waits for it. */
bool main_loop_watch_unless_ready(struct event_watch *watch, uint32_t events);

/* Waits for something to happen, and acts on it. */
void main_loop_run_once(void);
