/* Joins a target to libFuzzer. If the last argument is a folder, the seeds are written there. */
#include "fuzz/support/fuzz.h"

#include <limits.h>

static const char *corpus;

void fuzz_seed(const void *bytes, size_t size)
{
    static int count;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", corpus, count++);
    FILE *file = fopen(path, "we");
    if (!file)
        return;
    CHECK_EQUAL(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    corpus = (*argv)[*argc - 1];
    fuzz_start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_one(bytes, MIN(size, FUZZ_INPUT_LIMIT));
    return 0;
}
