/* Finds the word that a user probably meant. */
#pragma once

#include "base/compiler.h"

struct spelling {
    const char *typed;
    const char *best; /* NULL while no candidate has been close enough */
    size_t distance;
};

/* Makes `candidate` the best word if it is close to the typed one, and the closest so far. */
void spelling_consider(struct spelling *spelling, const char *candidate);
