/* A published name is a private file that holds the port's name. It counts only while its publisher
 * has it locked, so one that a killed job has left behind does no harm. */
#include "dpm/name_service.h"

#include "base/hex.h"
#include "base/list.h"
#include "base/parameter.h"
#include "base/resource_exhaustion.h"
#include "bootstrap/bootstrap.h"
#include "dpm/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The publisher locks one byte to claim the file, and another when it has written it. */
enum { CLAIMED, WRITTEN };

struct published_name {
    struct list link;
    int file;
    char path[PATH_MAX];
};

static struct list publications = LIST_EMPTY(publications);

const char *name_service_scope(void)
{
    static char own[2 * sizeof this_job.id + 1];
    hex_encode(own, &this_job.id, sizeof this_job.id);
    return *parameters.name_scope ? parameters.name_scope : own;
}

static int path_of(const char *service, char path[PATH_MAX])
{
    const char *folder = *parameters.name_folder ? parameters.name_folder : getenv("HOME");
    struct mac scope =
        mac_compute(&(struct secret){{0}}, name_service_scope(), strlen(name_service_scope()));
    struct secret key;
    memcpy(&key, &scope, sizeof key);
    char digits[2 * MAC_SIZE + 1];
    hex_encode(digits, mac_compute(&key, service, strlen(service)).bytes, MAC_SIZE);
    if (!folder || snprintf(path, PATH_MAX, "%s/.weft-name-%s", folder, digits) >= PATH_MAX)
        return fail(WEFT_ERR_SERVICE,
                    "there is no folder for published names; set HOME or WEFT_NAME_FOLDER");
    return 0;
}

static struct flock byte_lock(int byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
}

static bool lock(int file, int byte)
{
    struct flock region = byte_lock(byte);
    return fcntl(file, F_OFD_SETLK, &region) == 0;
}

/* False once it has been unpublished. In a shared folder, another user's file is not trusted. */
static bool is_ours_and_linked(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 && status.st_nlink > 0 && status.st_uid == geteuid();
}

static void withdraw(struct published_name *publication)
{
    if (is_ours_and_linked(publication->file))
        unlink(publication->path);
    close(publication->file);
    list_remove(&publication->link);
    free(publication);
}

void name_service_unpublish_all(void)
{
    LIST_FOR_EACH_SAFE (link, &publications)
        withdraw(CONTAINER_OF(link, struct published_name, link));
}

static int fail_to_write(const char *path)
{
    return fail(WEFT_ERR_SERVICE,
                "cannot write and lock %.200s (%m); set WEFT_NAME_FOLDER to a folder where you can",
                path);
}

static int claim(struct published_name *publication, const char *service)
{
    TRY(path_of(service, publication->path));
    int file =
        open(publication->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (file < 0)
        return fail_to_write(publication->path);
    bool locked = lock(file, CLAIMED);
    if (locked && is_ours_and_linked(file)) {
        publication->file = file;
        return 0;
    }
    int error =
        locked || errno == EAGAIN || errno == EACCES
            ? fail(WEFT_ERR_SERVICE, "\"%.200s\" is published already; unpublish it first", service)
            : fail_to_write(publication->path);
    close(file);
    return error;
}

int weft_publish_name(const char *service_name, const char *port_name)
{
    size_t length = strnlen(port_name, WEFT_MAX_PORT_NAME);
    if (length == WEFT_MAX_PORT_NAME)
        return fail(WEFT_ERR_PORT, "port_name is too long; keep it below MPI_MAX_PORT_NAME");
    struct published_name *publication = malloc(sizeof *publication);
    if (!publication)
        return fail_no_memory("a published name");
    int error = claim(publication, service_name);
    if (error) {
        free(publication);
        return error;
    }
    list_append(&publications, &publication->link);
    if (write(publication->file, port_name, length + 1) != (ssize_t)length + 1 ||
        !lock(publication->file, WRITTEN)) {
        error = fail_to_write(publication->path);
        withdraw(publication);
    }
    return error;
}

/* Running out of descriptors or memory is an error, as it does not show that the name is
 * unpublished. */
static int read_publication(const char *path, char port[WEFT_MAX_PORT_NAME], bool *found)
{
    *found = false;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0 && is_resource_exhaustion(errno))
        return fail(WEFT_ERR_OTHER, "cannot open %.200s (%m); " RESOURCE_EXHAUSTION_ADVICE, path);
    if (file < 0)
        return 0;
    struct flock holder = byte_lock(WRITTEN);
    bool live = is_ours_and_linked(file) && fcntl(file, F_OFD_GETLK, &holder) == 0 &&
                holder.l_type != F_UNLCK;
    ssize_t size = live ? read(file, port, WEFT_MAX_PORT_NAME) : 0;
    close(file);
    *found = size > 0 && memchr(port, '\0', size);
    return 0;
}

int weft_lookup_name(const char *service_name, char *port_name)
{
    char path[PATH_MAX];
    bool found;
    TRY(path_of(service_name, path));
    TRY(read_publication(path, port_name, &found));
    if (found)
        return 0;
    *port_name = '\0';
    return fail(WEFT_ERR_NAME,
                "\"%.200s\" is not published; to see another job's names, give both jobs the same "
                "WEFT_NAME_SCOPE",
                service_name);
}

int weft_unpublish_name(const char *service_name, const char *port_name)
{
    char path[PATH_MAX], published[WEFT_MAX_PORT_NAME];
    bool found;
    TRY(path_of(service_name, path));
    TRY(read_publication(path, published, &found));
    if (!found || strcmp(published, port_name) != 0 || unlink(path) != 0)
        return fail(
            WEFT_ERR_SERVICE,
            "\"%.200s\" is not published with this port; give the names that MPI_Publish_name got",
            service_name);
    LIST_FOR_EACH_SAFE (link, &publications) {
        struct published_name *publication = CONTAINER_OF(link, struct published_name, link);
        if (strcmp(publication->path, path) == 0)
            withdraw(publication);
    }
    return 0;
}
