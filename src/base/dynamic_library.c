#include "base/dynamic_library.h"

#include <dlfcn.h>
#include <string.h>

static bool find_symbols(void *library, const struct library_symbol *symbols, size_t count)
{
    for (size_t i = 0; library && i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return false;
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return library;
}

bool library_load(const char *soname, const struct library_symbol *symbols, size_t count)
{
    /* Global, for the sake of the library's own plugins. */
    return find_symbols(dlopen(soname, RTLD_LAZY | RTLD_GLOBAL), symbols, count);
}

bool library_load_privately(const char *soname, const struct library_symbol *symbols, size_t count)
{
    return find_symbols(dlopen(soname, RTLD_LAZY | RTLD_LOCAL), symbols, count);
}
