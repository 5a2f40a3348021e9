/* Opening, closing and deleting files. */
#include "base/parameter.h"
#include "coll/coll.h"
#include "comm/calls.h"
#include "comm/construct.h"
#include "ft/ft.h"
#include "io/calls.h"
#include "io/disk.h"
#include "io/io.h"
#include "io/nfs.h"
#include "io/nonblocking.h"
#include "io/shared_pointer.h"
#include "io/two_phase.h"
#include "p2p/request/request.h"
#include "progress/global_lock.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

/* An NFS client remembers that a name was missing, or which file it stood for, so its first answer
 * does not count. O_CREAT also gets past a directory whose time is too coarse to show a change. */
static bool open_afresh(struct file *file, int flags)
{
    if (open_with(file, flags) ? !nfs_contains(file->descriptor) : errno != ENOENT)
        return file->descriptor >= 0;
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (nfs_refresh_names(path_of(file->name)) && file->amode & WEFT_MODE_CREATE)
        flags |= O_CREAT;
    return open_with(file, flags);
}

static bool open_or_create(struct file *file, int flags)
{
    file->created = open_with(file, flags | O_CREAT | O_EXCL);
    if (!file->created && errno == ENOENT) {
        nfs_refresh_names(path_of(file->name));
        file->created = open_with(file, flags | O_CREAT | O_EXCL);
    }
    return file->created || (!(file->amode & WEFT_MODE_EXCL) && open_afresh(file, flags | O_CREAT));
}

static bool locks_reach_server(const struct file *file)
{
    struct flock probe = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
    return !mount_has_local_locks(file->device) &&
           fcntl(file->descriptor, F_OFD_GETLK, &probe) == 0;
}

/* Returns 0 or the system's error number. */
static int open_descriptor(struct file *file, bool first)
{
    int amode = file->amode, flags = O_CLOEXEC | (amode & WEFT_MODE_RDWR ? O_RDWR : O_RDONLY);
    if (amode & WEFT_MODE_WRONLY)
        flags |= O_WRONLY;
    bool creates = first && amode & WEFT_MODE_CREATE;
    struct stat status;
    if (!(creates ? open_or_create : open_afresh)(file, flags) ||
        fstat(file->descriptor, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->local = S_ISREG(status.st_mode) && file_system_is_local(file->descriptor);
    file->mapping.usable = file->local && parameters.io_mapped_writes;
    file->on_nfs = !file->local && nfs_contains(file->descriptor);
    /* NFS asks no alignment of direct reads and writes. */
    file->direct = file->on_nfs && !locks_reach_server(file);
    return file->direct && fcntl(file->descriptor, F_SETFL, O_DIRECT) != 0 ? errno : 0;
}

static int open_here(struct file *file, bool first)
{
    global_unlock();
    int failure = open_descriptor(file, first);
    int error = failure ? file_fail(file->name, "open", failure) : 0;
    if (!error && first && file->amode & WEFT_MODE_APPEND)
        error = disk_size(file, &file->position);
    global_lock();
    return error;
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

/* What rank 0 found. */
struct file_open_info {
    int64_t position;
    uint64_t pointer_token;
    ino_t nfs_inode; /* 0 if the file is not on NFS there */
};

static int open_other(struct file *file, const struct file_open_info *opened)
{
    TRY(open_here(file, false));
    file->position = opened->position;
    file->shared.token = opened->pointer_token;
    if (file->on_nfs && opened->nfs_inode && file->inode != opened->nfs_inode)
        return fail(WEFT_ERR_NOT_SAME,
                    "\"%.200s\" is another file here than on rank 0; pass all ranks the same "
                    "name, or if it has just been replaced, open it again in a minute",
                    file->name);
    return 0;
}

static int open_collectively(struct file *file, const struct info *info)
{
    bool first = file->comm->rank == 0;
    TRY(file_agree(file->comm, first ? open_first(file) : 0));
    struct file_open_info opened = {file->position, file->shared.token,
                                    file->on_nfs ? file->inode : 0};
    TRY(weft_bcast(&opened, sizeof opened, datatype_predefined(WEFT_BYTE), 0, file->comm));
    file->analyses_patterns = two_phase_wants_analysis(file, &file->view);
    TRY(file_agree_with_flag(file->comm, first ? 0 : open_other(file, &opened),
                             &file->analyses_patterns));
    return file_take_hints(file, info);
}

void file_release(struct file *file)
{
    assert(file->object.references > 0);
    if (--file->object.references > 0)
        return;
    errhandler_release(file->errhandler);
    free(file);
}

static void destroy(struct file *file)
{
    assert(file->pending_count == 0);
    shared_pointer_close(file);
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->object.index)
        object_unregister(OBJECT_FILE, &file->object);
    list_remove(&file->link);
    if (list_is_empty(&open_files))
        io_workers_stop();
    view_release(&file->view);
    comm_release(file->comm);
    free(file->aggregators.ranks);
    free(file->path_to_delete);
    file_release(file);
}

/* Gives a file to destroy also if it fails, unless there is no memory at all. */
static int create(struct comm *comm, const char *name, int amode, struct file **result)
{
    struct file *file = *result = malloc(sizeof *file + strlen(name) + 1);
    if (!file)
        return fail_no_memory("a file");
    *file = (struct file){.object.references = 1,
                          .pending_calls = LIST_EMPTY(file->pending_calls),
                          .errhandler = errhandler_retain(default_file_errhandler),
                          .comm = comm,
                          .name = memcpy(file + 1, name, strlen(name) + 1),
                          .descriptor = -1,
                          .amode = amode,
                          .atomic_lock = PTHREAD_MUTEX_INITIALIZER,
                          .mapping = FILE_MAPPING_UNUSED,
                          .shared.token = NO_POINTER_PAGE,
                          .hints = {.aggregate = true,
                                    .buffer_size = parameters.io_window_size,
                                    .aggregators = (int)MIN(parameters.io_aggregators, comm->size)},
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
    own->closes_on_any_failure = true;
    struct file *file;
    /* Not on `own`, as a failure may have kept others from making that. */
    int error = file_agree(comm, create(own, filename, amode, &file));
    if (!error)
        error = open_collectively(file, info);
    ft_abandon(own, error);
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
    global_unlock();
    bool deleted = unlink(path) == 0;
    if (!deleted && errno == ENOENT) {
        nfs_refresh_names(path);
        deleted = unlink(path) == 0;
    }
    int error = deleted ? 0 : file_fail(name, "delete", errno);
    global_lock();
    return error;
}

int weft_file_delete(const char *filename)
{
    return delete_path(filename, path_of(filename));
}

static int close_collectively(struct file *file)
{
    file_wait_all(file);
    if (file->split.request)
        request_destroy(file->split.request);
    int error = file->unreported_count > 0 ? file->unreported_error : 0;
    (void)access_order_settle(&file->order); /* the agreement below would fail as well */
    global_unlock();
    file_mapping_close(&file->mapping);
    bool is_kept = !(file->amode & WEFT_MODE_DELETE_ON_CLOSE);
    if (file->unflushed && is_kept)
        KEEP_FIRST(error, disk_flush(file));
    if (close(file->descriptor) != 0 && !error)
        error = file_fail(file->name, "close", errno);
    global_lock();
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
    int error = close_collectively(file);
    if (error)
        errhandler_raise_early(OBJECT_FILE, &file->object, error);
    destroy(file);
    *fh = NULL;
    return error;
}

/* All ranks of a file have it in the same order among their files, so this cannot deadlock. */
int io_finalize(struct session *session)
{
    int error = 0;
    for (struct list *link = open_files.next; link != &open_files;) {
        struct file *file = CONTAINER_OF(link, struct file, link);
        bool left_open = file->comm->session == session;
        if (left_open)
            KEEP_FIRST(error, close_collectively(file));
        link = link->next;
        if (left_open)
            destroy(file);
    }
    return error;
}
