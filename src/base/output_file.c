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
struct temporary_file {
    char path[PATH_MAX + 32];
    char target[PATH_MAX]; /* what a symbolic link leads to */
    int descriptor;
};

static int temporary_open(struct temporary_file *temporary, const char *path)
{
    uint64_t random;
    if (random_fill(&random, sizeof random) != 0)
        return EIO;
    if (!realpath(path, temporary->target) &&
        snprintf(temporary->target, PATH_MAX, "%s", path) >= PATH_MAX)
        return ENAMETOOLONG;
    int folder_length = (int)(basename(temporary->target) - temporary->target);
    snprintf(temporary->path, sizeof temporary->path, "%.*s.weft-%016" PRIx64, folder_length,
             temporary->target, random);
    temporary->descriptor = open(temporary->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return temporary->descriptor < 0 ? errno : 0;
}

static int write_and_close(int descriptor, const char *data, size_t size)
{
    int cause = 0;
    for (size_t done = 0; done < size && !cause;) {
        ssize_t written = write(descriptor, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            cause = errno;
    }
    return close(descriptor) != 0 && !cause ? errno : cause;
}

int output_file_write(const char *path, const char *data, size_t size)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        int descriptor = open(path, O_WRONLY | O_CLOEXEC);
        return descriptor < 0 ? errno : write_and_close(descriptor, data, size);
    }
    struct temporary_file temporary;
    int cause = temporary_open(&temporary, path);
    if (cause)
        return cause;
    if (exists)
        fchmod(temporary.descriptor, old.st_mode & ACCESSPERMS);
    cause = write_and_close(temporary.descriptor, data, size);
    if (!cause && rename(temporary.path, temporary.target) != 0)
        cause = errno;
    if (cause)
        unlink(temporary.path);
    return cause;
}

static int check_writable(const char *path)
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
    struct temporary_file temporary;
    int cause = temporary_open(&temporary, path);
    if (!cause) {
        close(temporary.descriptor);
        unlink(temporary.path);
    }
    return cause;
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
    int cause = *path == '/' || getcwd(folder, sizeof folder) ? check_writable(path) : errno;
    if (cause)
        return fail(WEFT_ERR_BAD_FILE, "cannot write the %s to '%.200s' (%s); give another path",
                    what, path, strerror(cause));
    if (asprintf(absolute, "%s%s%s", folder, *folder ? "/" : "", path) < 0)
        return fail_no_memory("a file name");
    return 0;
}
