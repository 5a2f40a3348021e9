/* Prints where MPI_Get_version came from. Usage: report_library [LIBRARY_TO_OPEN]
 * It asks in a thread with the smallest stack (four times that if ROOMY is set), which cannot start
 * if too much is set aside for static thread-local storage. */
#include "check.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>

static void *find_function(void *library)
{
    return dlsym(library, "MPI_Get_version");
}

int main(int argc, char **argv)
{
    void *library = dlopen(argc > 1 ? argv[1] : NULL, RTLD_NOW);
    if (!library)
        CHECK_FAIL("%s", dlerror());

    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN * (getenv("ROOMY") ? 4 : 1));
    CHECK_EQUAL(pthread_create(&thread, &attributes, find_function, library), 0);
    void *function;
    pthread_join(thread, &function);

    Dl_info origin;
    CHECK(dladdr(function, &origin));
    puts(origin.dli_fname);
    return 0;
}
