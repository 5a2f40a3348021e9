/* Usage: late_jvm LIBJVM. Starts a JVM after MPI_Init, and then crashes. */
#include "check.h"

#include <dlfcn.h>
#include <mpi.h>

/* JNI's JavaVMInitArgs. */
struct jvm_arguments {
    int version, option_count;
    void *options;
    unsigned char ignores_unknown;
};

static double *volatile nowhere;

int main(int count, char **words)
{
    CHECK_EQUAL(count, 2);
    MPI_Init(NULL, NULL);
    void *library = dlopen(words[1], RTLD_NOW), *jvm, *environment;
    CHECK(library);
    int (*create)(void **, void **, struct jvm_arguments *);
    *(void **)&create = dlsym(library, "JNI_CreateJavaVM");
    CHECK_EQUAL(create(&jvm, &environment, &(struct jvm_arguments){.version = 0x10008}), 0);
    nowhere[3] = 1;
    return MPI_Finalize();
}
