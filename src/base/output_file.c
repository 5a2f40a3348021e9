#include "base/output_file.h"

#include "base/error.h"
#include "base/mac.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The new file, until it is complete. It lies beside the old one, since renaming needs that. */
struct draft {
    char path[PATH_MAX + 32];
    char target[PATH_MAX]; /* what a symbolic link leads to */
    int descriptor;
};

static int draft_open(struct draft *draft, const char *path)
{
    uint64_t random;
    if (random_fill(&random, sizeof random) != 0)
        return EIO;
    if (!realpath(path, draft->target) && snprintf(draft->target, PATH_MAX, "%s", path) >= PATH_MAX)
        return ENAMETOOLONG;
    int folder_length = (int)(basename(draft->target) - draft->target);
    snprintf(draft->path, sizeof draft->path, "%.*s.weft-%016" PRIx64, folder_length, draft->target,
             random);
    draft->descriptor = open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return draft->descriptor < 0 ? errno : 0;
}

static int write_and_close(int descriptor, const char *data, size_t size)
{
    int problem = 0;
    for (size_t done = 0; done < size && !problem;) {
        ssize_t written = write(descriptor, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            problem = errno;
    }
    return close(descriptor) != 0 && !problem ? errno : problem;
}

int output_file_write(const char *path, const char *data, size_t size)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        int descriptor = open(path, O_WRONLY | O_CLOEXEC);
        return descriptor < 0 ? errno : write_and_close(descriptor, data, size);
    }
    struct draft draft;
    int problem = draft_open(&draft, path);
    if (problem)
        return problem;
    if (exists)
        fchmod(draft.descriptor, old.st_mode & ACCESSPERMS);
    problem = write_and_close(draft.descriptor, data, size);
    if (!problem && rename(draft.path, draft.target) != 0)
        problem = errno;
    if (problem)
        unlink(draft.path);
    return problem;
}

static int foreseen_problem(const char *path)
{
    struct stat old;
    if (stat(path, &old) == 0) {
        if (S_ISDIR(old.st_mode))
            return EISDIR;
        if (access(path, W_OK) != 0)
            return errno;
        if (!S_ISREG(old.st_mode))
            return 0;
    } else if (errno != ENOENT) {
        return errno;
    }
    struct draft draft;
    int problem = draft_open(&draft, path);
    if (!problem) {
        close(draft.descriptor);
        unlink(draft.path);
    }
    return problem;
}

/* Goes by the first bytes, as some file systems call every file executable. */
static bool is_program(const char *path)
{
    struct stat file;
    char start[4] = "";
    bool is_regular = stat(path, &file) == 0 && S_ISREG(file.st_mode);
    int descriptor = is_regular ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    bool has_start = read(descriptor, start, sizeof start) > 0;
    close(descriptor);
    return has_start && (memcmp(start, "\177ELF", 4) == 0 || memcmp(start, "#!", 2) == 0);
}

int output_file_check(const char *path, const char *what, char **absolute)
{
    if (is_program(path))
        return fail(WEFT_ERR_BAD_FILE,
                    "the %s would replace the program '%s'; give it a file name of its own", what,
                    path);
    char folder[PATH_MAX] = "";
    int problem = *path == '/' || getcwd(folder, sizeof folder) ? foreseen_problem(path) : errno;
    if (problem)
        return fail(WEFT_ERR_BAD_FILE, "cannot write the %s to '%.200s' (%s); give another path",
                    what, path, strerror(problem));
    if (asprintf(absolute, "%s%s%s", folder, *folder ? "/" : "", path) < 0)
        return fail_no_memory("a file name");
    return 0;
}
