#include "boot/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *soname, const struct library_symbol *symbols, size_t count)
{
    /* Global, for the sake of the library's own plugins. */
    void *library = dlopen(soname, RTLD_LAZY | RTLD_GLOBAL);
    for (size_t i = 0; library && i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return false;
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return library;
}
