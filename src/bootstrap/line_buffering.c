#include "bootstrap/line_buffering.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

/* A stream that has been used follows its new mode only if it also gets a new buffer. That must
 * outlast this library. An unbuffered stream has a size of 1. */
__attribute__((constructor)) static void buffer_by_line(void)
{
    size_t size = __fbufsize(stdout);
    if (size != 1 && !__flbf(stdout))
        setvbuf(stdout, size > 0 ? malloc(size) : NULL, _IOLBF, size);
} // NOLINT(clang-analyzer-unix.Malloc)

/* Opening a library runs its constructors, if their turn has not yet come. */
static void start_gfortran_runtime(void)
{
    Dl_info found;
    void *symbol = dlsym(RTLD_DEFAULT, "_gfortran_st_write"), *runtime = NULL;
    if (symbol && dladdr(symbol, &found))
        runtime = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (runtime)
        dlclose(runtime);
    dlerror(); /* the program must not find a failure there */
}

__attribute__((constructor)) static void withdraw_gfortran_variable(void)
{
    const char *value = getenv(GFORTRAN_VARIABLE);
    if (value && strcmp(value, GFORTRAN_WEFT_VALUE) == 0) {
        start_gfortran_runtime();
        unsetenv(GFORTRAN_VARIABLE);
    }
}

void line_buffering_for_python(void)
{
    int (*is_initialized)(void), (*lock)(void), (*run)(const char *code);
    void (*unlock)(int state);
    *(void **)&is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    *(void **)&lock = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    *(void **)&unlock = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    *(void **)&run = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
    dlerror(); /* the program must not find this failure there */
    if (!is_initialized || !lock || !unlock || !run || !is_initialized())
        return;
    int state = lock();
    /* This runs in __main__, and so binds no name. It also flushes what has been printed. */
    run("try: __import__('sys').__stdout__.reconfigure(line_buffering=True)\n"
        "except Exception: pass\n");
    unlock(state);
}
