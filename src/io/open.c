/* Opening, closing and deleting files. */
#include "base/parameter.h"
#include "comm/calls.h"
#include "comm/record.h"
#include "comm/recovery/recovery.h"
#include "comm/runtime.h"
#include "core/hooks.h"
#include "core/lane.h"
#include "io/calls.h"
#include "io/queue.h"
#include "io/shared_pointer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static struct list open_files = LIST_EMPTY(open_files);

/* Programs for other libraries may name the kind of file system first, as in "nfs:data". */
static const char *path_of(const char *name)
{
    static const char prefixes[][8] = {"ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:"};
    for (size_t index = 0; index < COUNT_OF(prefixes); index++)
        if (strncasecmp(name, prefixes[index], strlen(prefixes[index])) == 0)
            return name + strlen(prefixes[index]);
    return name;
}

static int check_amode(int amode)
{
    if (__builtin_popcount(amode & (WEFT_MODE_RDONLY | WEFT_MODE_RDWR | WEFT_MODE_WRONLY)) != 1)
        return fail(
            WEFT_ERR_AMODE,
            "amode must have exactly one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY");
    if (amode & WEFT_MODE_RDONLY && amode & (WEFT_MODE_CREATE | WEFT_MODE_EXCL))
        return fail(
            WEFT_ERR_AMODE,
            "amode has MPI_MODE_RDONLY, so it must have neither MPI_MODE_CREATE nor MPI_MODE_EXCL");
    if (amode & WEFT_MODE_RDWR && amode & WEFT_MODE_SEQUENTIAL)
        return fail(WEFT_ERR_AMODE, "amode has MPI_MODE_SEQUENTIAL, so it must have "
                                    "MPI_MODE_RDONLY or MPI_MODE_WRONLY, not MPI_MODE_RDWR");
    return 0;
}

static bool open_with(struct file *file, int flags)
{
    file->descriptor = (int)TEMP_FAILURE_RETRY(open(path_of(file->name), flags, 0666));
    return file->descriptor >= 0;
}

/* Returns 0 or the system's error number. */
static int open_descriptor(struct file *file, bool first)
{
    int amode = file->amode, flags = O_CLOEXEC | (amode & WEFT_MODE_RDWR ? O_RDWR : O_RDONLY);
    if (amode & WEFT_MODE_WRONLY)
        flags |= O_WRONLY;
    bool creates = first && amode & WEFT_MODE_CREATE;
    file->created = creates && open_with(file, flags | O_CREAT | O_EXCL);
    if (!creates || (!file->created && !(amode & WEFT_MODE_EXCL)))
        open_with(file, flags | (creates ? O_CREAT : 0));
    struct stat facts;
    if (file->descriptor < 0 || fstat(file->descriptor, &facts) != 0)
        return errno;
    struct statfs system;
    file->on_nfs = fstatfs(file->descriptor, &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
    if (amode & WEFT_MODE_APPEND)
        file->position = facts.st_size;
    return S_ISDIR(facts.st_mode) ? EISDIR : 0;
}

static int open_here(struct file *file, bool first)
{
    lane_leave();
    int failure = open_descriptor(file, first);
    lane_enter();
    return failure ? file_fail(file->name, "open", failure) : 0;
}

static int remember_path(struct file *file)
{
    const char *path = path_of(file->name);
    char *directory = path[0] == '/' ? strdup("") : get_current_dir_name();
    int length = directory ? asprintf(&file->path_to_delete, "%s/%s", directory, path) : -1;
    free(directory);
    if (length >= 0)
        return 0;
    file->path_to_delete = NULL;
    return file_fail(file->name, "find the directory of", errno);
}

/* Rank 0 goes first, so that only it creates the file. */
static int open_first(struct file *file)
{
    if (file->amode & WEFT_MODE_DELETE_ON_CLOSE)
        TRY(remember_path(file));
    TRY(open_here(file, true));
    return shared_pointer_open(file, file->position);
}

static int open_together(struct file *file, const struct info *info)
{
    bool first = file->comm->rank == 0;
    TRY(file_agree(file->comm, first ? open_first(file) : 0));
    TRY(file_agree(file->comm, first ? 0 : open_here(file, false)));
    return file_take_hints(file, info);
}

void file_release(struct file *file)
{
    if (--file->object.references > 0)
        return;
    errhandler_release(file->errhandler);
    free(file);
}

static void destroy(struct file *file)
{
    shared_pointer_close(file);
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->object.index)
        object_unregister(OBJECT_FILE, &file->object);
    list_remove(&file->link);
    view_release(&file->view);
    comm_release(file->comm);
    free(file->path_to_delete);
    file_release(file);
}

/* Gives a file to destroy also if it fails, unless there is no memory at all. */
static int create(struct comm *comm, const char *name, int amode, struct file **result)
{
    struct file *file = *result = malloc(sizeof *file + strlen(name) + 1);
    if (!file)
        return fail_no_memory("a file");
    *file = (struct file){
        .object.references = 1,
        .queue = LIST_EMPTY(file->queue),
        .errhandler = errhandler_retain(default_file_errhandler),
        .comm = comm,
        .name = memcpy(file + 1, name, strlen(name) + 1),
        .descriptor = -1,
        .amode = amode,
        .atomic_lock = PTHREAD_MUTEX_INITIALIZER,
        .hints = {true, parameters.io_window_size, (int)MIN(parameters.io_aggregators, comm->size)},
        .view = view_of_bytes()};
    comm_retain(comm);
    list_append(&open_files, &file->link);
    return object_register(OBJECT_FILE, &file->object);
}

int weft_file_open(struct comm *comm, const char *filename, int amode, struct info *info,
                   struct file **fh)
{
    TRY(comm_require_intra(comm));
    TRY(file_require_same(comm, amode, "amode"));
    TRY(check_amode(amode));
    /* Unlike a duplicate, this runs none of the program's attribute functions. */
    struct comm *own;
    TRY(weft_comm_split(comm, 0, comm->rank, &own));
    own->fragile = true;
    struct file *file;
    /* Not on `own`, as a failure may have kept others from making that. */
    int error = file_agree(comm, create(own, filename, amode, &file));
    if (!error)
        error = open_together(file, info);
    recovery_abandon(own, error);
    comm_release(own);
    if (!file)
        return error;
    if (error && file->created)
        unlink(path_of(filename));
    if (error)
        destroy(file);
    else
        *fh = file;
    return error;
}

static int delete_path(const char *name, const char *path)
{
    lane_leave();
    int error = unlink(path) == 0 ? 0 : file_fail(name, "delete", errno);
    lane_enter();
    return error;
}

int weft_file_delete(const char *filename)
{
    return delete_path(filename, path_of(filename));
}

/* Closing hands the data to the file system, where any later open finds it. */
static int close_together(struct file *file)
{
    queue_drain(file);
    lane_leave();
    int error = close(file->descriptor) == 0 ? 0 : file_fail(file->name, "close", errno);
    lane_enter();
    file->descriptor = -1;
    error = file_agree(file->comm, error);
    if (file->amode & WEFT_MODE_DELETE_ON_CLOSE)
        KEEP_FIRST(error, file_agree(file->comm, file->path_to_delete
                                                     ? delete_path(file->name, file->path_to_delete)
                                                     : 0));
    return error;
}

int weft_file_close(struct file **fh)
{
    struct file *file = *fh;
    int error = close_together(file);
    if (error)
        errhandler_raise_early(OBJECT_FILE, &file->object, error);
    destroy(file);
    *fh = NULL;
    return error;
}

/* All members of a file have it in the same order among their others, so this cannot deadlock. */
static int close_forgotten_files(struct session *session)
{
    int error = 0;
    for (struct list *link = open_files.next; link != &open_files;) {
        struct file *file = CONTAINER_OF(link, struct file, link);
        bool forgotten = file->comm->session == session;
        if (forgotten)
            KEEP_FIRST(error, close_together(file));
        link = link->next;
        if (forgotten)
            destroy(file);
    }
    return error;
}

__attribute__((constructor)) static void register_hooks(void)
{
    static struct hooks hooks = {.finalize = close_forgotten_files};
    hooks_register(&hooks);
}
