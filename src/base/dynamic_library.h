/* Libraries that are loaded only when they are needed. */
#pragma once

#include "base/compiler.h"

struct library_symbol {
    const char *name;
    void *pointer; /* to the function pointer that receives it */
};

/* Loads it for good. On failure dlerror() says why. */
bool library_load(const char *soname, const struct library_symbol *symbols, size_t count);

/* The same, but its symbols do not take the place of those that the program loads later. */
bool library_load_privately(const char *soname, const struct library_symbol *symbols, size_t count);
