/* Libraries that are loaded only when they are needed. */
#pragma once

#include "base/compiler.h"

struct library_symbol {
    const char *name;
    void *pointer; /* to the function pointer that receives it */
};

/* Loads it for good. On failure dlerror() says why. */
bool library_load(const char *soname, const struct library_symbol *symbols, size_t count);
