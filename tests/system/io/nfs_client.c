/* For LD_PRELOAD: makes each process an NFS client of its own for the files under "nfs/". It keeps
 * names, sizes and pages for ever, and drops them only where nfs(5) or Linux promises to.
 *
 * NFS_OPTIONS gives the mount's options, among which may be these of our own: "nolockd" (the server
 * refuses locks), "coarse" (a directory's time shows no change) and "full" (flushing fails).
 * NFS_CUT=N cuts the file to N bytes before each read. Each fsync adds a byte to "flushes". */
#include "check.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum { PAGE = 4096, PAGES = 8, LIMIT = 1024 };

static struct name {
    char path[64];
    int held; /* a descriptor of what the name stood for, or -1 if it was missing */
} names[LIMIT];

static struct inode {
    ino_t number;
    int server; /* a descriptor that bypasses the cache */
    off_t size; /* as last heard */
    bool expired;
    bool cached[PAGES];
    char data[PAGES * PAGE];
} inodes[LIMIT];

static struct handle {
    struct inode *inode;
    bool on_nfs, direct, locked;
} handles[LIMIT];

static bool has_option(const char *option)
{
    const char *options = getenv("NFS_OPTIONS");
    return options && strstr(options, option);
}

static bool locks_are_local(void)
{
    return has_option("nolock,") || has_option("local_lock=posix") || has_option("local_lock=all");
}

static int refuse(int error)
{
    errno = error;
    return -1;
}

static bool is_remote(const char *path)
{
    return strncmp(path, "nfs/", 4) == 0;
}

static struct inode *inode_of(int descriptor)
{
    return descriptor >= 0 && descriptor < LIMIT ? handles[descriptor].inode : NULL;
}

static int reopen(int descriptor, int flags)
{
    char path[32];
    sprintf(path, "/proc/self/fd/%d", descriptor);
    return REAL(open)(path, flags & ~(O_CREAT | O_EXCL));
}

static off_t size_of(int descriptor)
{
    struct inode *inode = inode_of(descriptor);
    if (inode->expired || handles[descriptor].direct)
        inode->size = REAL(lseek)(inode->server, 0, SEEK_END);
    inode->expired = false;
    return inode->size;
}

static void expire(struct inode *inode)
{
    inode->expired = true;
    memset(inode->cached, 0, sizeof inode->cached);
}

static struct name *look_up(const char *path, bool afresh)
{
    struct name *name = names;
    while (*name->path && strcmp(name->path, path) != 0)
        name++;
    struct stat facts;
    bool stale = *name->path && fstat(name->held, &facts) == 0 && facts.st_nlink == 0;
    if (afresh || stale || !*name->path)
        name->held = REAL(open)(path, O_PATH | O_CLOEXEC);
    snprintf(name->path, sizeof name->path, "%s", path);
    return name;
}

static bool parent_is_missing(const char *path)
{
    char parent[64];
    snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(path, '/') - path), path);
    return is_remote(parent) && look_up(parent, false)->held < 0;
}

static int open_directory(const char *path, int flags)
{
    size_t length = strlen(path);
    for (struct name *name = names; *name->path && !has_option("coarse"); name++)
        if (strncmp(name->path, path, length) == 0 && !strchr(name->path + length, '/'))
            name->held = REAL(open)(name->path, O_PATH | O_CLOEXEC);
    int descriptor = REAL(open)(path, flags);
    if (descriptor >= 0)
        handles[descriptor].on_nfs = true;
    return descriptor;
}

static void attach(int descriptor)
{
    struct stat facts;
    CHECK(fstat(descriptor, &facts) == 0);
    struct inode *inode = inodes;
    while (inode->number && inode->number != facts.st_ino)
        inode++;
    bool is_new = !inode->number;
    if (is_new)
        inode->server = reopen(descriptor, O_RDWR | O_CLOEXEC);
    inode->number = facts.st_ino;
    handles[descriptor] = (struct handle){.inode = inode, .on_nfs = true};
    if (is_new || !has_option("nocto"))
        expire(inode);
    size_of(descriptor);
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    if (!is_remote(path))
        return REAL(open)(path, flags, mode);
    if (flags & O_DIRECTORY)
        return open_directory(path, flags);
    if (parent_is_missing(path))
        return refuse(ENOENT);
    struct name *name = look_up(path, flags & O_EXCL);
    if (name->held < 0 ? !(flags & O_CREAT) : flags & O_EXCL)
        return refuse(name->held < 0 ? ENOENT : EEXIST);
    int descriptor = name->held < 0 ? REAL(open)(path, flags, mode) : reopen(name->held, flags);
    if (descriptor >= 0) {
        look_up(path, name->held < 0);
        attach(descriptor);
    }
    return descriptor;
}

int close(int descriptor)
{
    if (descriptor >= 0 && descriptor < LIMIT)
        handles[descriptor] = (struct handle){0};
    return REAL(close)(descriptor);
}

int access(const char *path, int mode)
{
    if (!is_remote(path))
        return REAL(access)(path, mode);
    return parent_is_missing(path) || look_up(path, false)->held < 0 ? refuse(ENOENT) : 0;
}

int unlink(const char *path)
{
    return is_remote(path) && access(path, F_OK) != 0 ? -1 : REAL(unlink)(path);
}

int fstatfs(int descriptor, struct statfs *system)
{
    int result = REAL(fstatfs)(descriptor, system);
    if (result == 0 && descriptor < LIMIT && handles[descriptor].on_nfs)
        system->f_type = NFS_SUPER_MAGIC;
    return result;
}

int fstat(int descriptor, struct stat *facts)
{
    int result = fstatat(descriptor, "", facts, AT_EMPTY_PATH);
    if (inode_of(descriptor))
        facts->st_size = size_of(descriptor);
    return result;
}

FILE *fopen(const char *path, const char *mode)
{
    static char text[512];
    struct stat facts;
    if (strcmp(path, "/proc/self/mountinfo") != 0 || stat("nfs", &facts) != 0)
        return REAL(fopen)(path, mode);
    int length = snprintf(text, sizeof text,
                          "8 1 0:0 / /other rw - nfs server:/other rw,nolock\n"
                          "9 1 %u:%u / /nfs rw shared:1 - nfs server:/a\\040b rw,%s\n",
                          major(facts.st_dev), minor(facts.st_dev), getenv("NFS_OPTIONS"));
    return fmemopen(text, length, "r");
}

int fcntl(int descriptor, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    struct flock *lock = va_arg(rest, struct flock *);
    va_end(rest);
    if (!inode_of(descriptor))
        return REAL(fcntl)(descriptor, command, lock);
    if (command == F_SETFL) {
        handles[descriptor].direct = (uintptr_t)lock & O_DIRECT;
        return 0;
    }
    if (has_option("nolockd"))
        return refuse(ENOLCK);
    if (locks_are_local())
        return 0;
    int result = REAL(fcntl)(descriptor, command, lock);
    if (result == 0 && command == F_OFD_SETLKW &&
        (handles[descriptor].locked = lock->l_type != F_UNLCK))
        expire(inode_of(descriptor));
    return result;
}

off_t lseek(int descriptor, off_t offset, int whence)
{
    return inode_of(descriptor) && whence == SEEK_END ? size_of(descriptor) + offset
                                                      : REAL(lseek)(descriptor, offset, whence);
}

static void load_pages(struct inode *inode, off_t start, off_t end)
{
    CHECK(end <= PAGES * PAGE);
    for (off_t page = start / PAGE; page * PAGE < end; inode->cached[page++] = true)
        if (!inode->cached[page])
            CHECK(REAL(pread)(inode->server, memset(inode->data + page * PAGE, 0, PAGE), PAGE,
                              page * PAGE) >= 0);
}

ssize_t pread(int descriptor, void *data, size_t size, off_t offset)
{
    struct inode *inode = inode_of(descriptor);
    const char *cut = getenv("NFS_CUT");
    if (inode && cut)
        CHECK(REAL(ftruncate)(inode->server, strtol(cut, NULL, 10)) == 0);
    if (!inode || handles[descriptor].direct)
        return REAL(pread)(descriptor, data, size, offset);
    off_t end = size_of(descriptor);
    end = end < offset + (off_t)size ? end : offset + (off_t)size;
    if (end <= offset)
        return 0;
    load_pages(inode, offset, end);
    memcpy(data, inode->data + offset, end - offset);
    return end - offset;
}

/* Without a lock, a write goes to the server as whole pages. */
ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset)
{
    struct inode *inode = inode_of(descriptor);
    if (!inode || handles[descriptor].direct)
        return REAL(pwrite)(descriptor, data, size, offset);
    off_t start = offset, end = offset + (off_t)size;
    load_pages(inode, start, end);
    memcpy(inode->data + start, data, size);
    inode->size = end > inode->size ? end : inode->size;
    if (!handles[descriptor].locked) {
        start -= start % PAGE;
        end = (end + PAGE - 1) / PAGE * PAGE;
        end = end < inode->size ? end : inode->size;
    }
    return REAL(pwrite)(descriptor, inode->data + start, end - start, start) < 0 ? -1
                                                                                 : (ssize_t)size;
}

int ftruncate(int descriptor, off_t size)
{
    struct inode *inode = inode_of(descriptor);
    if (inode && inode->size == size)
        return 0;
    if (inode) {
        memset(inode->cached, 0, sizeof inode->cached);
        inode->size = size;
    }
    return REAL(ftruncate)(descriptor, size);
}

/* As libc does it for a server before NFS 4.2: a zero goes to each block that seems to lack data.
 */
int posix_fallocate(int descriptor, off_t offset, off_t size)
{
    if (!inode_of(descriptor))
        return REAL(posix_fallocate)(descriptor, offset, size);
    off_t known = size_of(descriptor);
    for (off_t at = offset + (size - 1) % PAGE; at < offset + size; at += PAGE) {
        char byte = 0;
        if (at < known && (REAL(fcntl)(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY)
            return EBADF;
        if ((at < known && pread(descriptor, &byte, 1, at) < 0) ||
            (!byte && pwrite(descriptor, "", 1, at) < 0))
            return errno;
    }
    return 0;
}

int fsync(int descriptor)
{
    if (!inode_of(descriptor))
        return REAL(fsync)(descriptor);
    int log = REAL(open)("flushes", O_WRONLY | O_CREAT | O_APPEND, 0666);
    CHECK(write(log, "f", 1) == 1 && close(log) == 0);
    return has_option("full") ? refuse(ENOSPC) : 0;
}
