/* The parts of describers (core/needs.h) for one-sided waits. */
#pragma once

#include "core/needs.h"
#include "rma/window.h"

void describe_lock(const struct window *window, const struct member *member, struct needs *needs);
void describe_post(const struct window *window, const struct member *member, struct needs *needs);
void describe_exposure(void *window, struct needs *needs);
