#include "commands/stack_reader/process_image.h"

#include "launcher/common/string_list.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* This much holds a file's headers and its build id. */
enum { FINGERPRINT_SIZE = KIB };

static struct code_file *files;

static void add_mapping(struct process_image *image, char *line)
{
    struct mapping mapping = {0};
    char rights[5];
    int path = 0;
    line[strcspn(line, "\n")] = '\0';
    // NOLINTNEXTLINE(cert-err34-c): the kernel writes the numbers
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*s %*s %" SCNu64 " %n", &mapping.start,
               &mapping.end, rights, &mapping.inode, &path) != 4)
        return;
    mapping.is_readable = rights[0] == 'r';
    mapping.is_writable = rights[1] == 'w';
    mapping.is_executable = rights[2] == 'x';
    mapping.path = xasprintf("%s", line + path);
    const struct mapping *last = image->mappings ? &image->mappings[image->count - 1] : NULL;
    bool continues = last && last->inode == mapping.inode && strcmp(last->path, mapping.path) == 0;
    mapping.base = continues ? last->base : mapping.start;
    if (!last || (image->count & (image->count - 1)) == 0)
        image->mappings = xreallocarray(image->mappings, 2 * (size_t)image->count, sizeof mapping);
    image->mappings[image->count++] = mapping;
}

void process_image_open(struct process_image *image, pid_t pid, int maps, int memory)
{
    *image = (struct process_image){.pid = pid, .memory = memory};
    FILE *stream = check_allocation(fdopen(maps, "r"));
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stream) > 0;)
        add_mapping(image, line);
    free(line);
    fclose(stream);
}

void process_image_close(struct process_image *image)
{
    for (int i = 0; i < image->count; i++)
        free(image->mappings[i].path);
    free(image->mappings);
    close(image->memory);
}

static bool read_bytes(int descriptor, uint64_t offset, void *bytes, size_t size)
{
    return pread(descriptor, bytes, size, (off_t)offset) == (ssize_t)size;
}

void process_image_forget(struct process_image *image)
{
    image->cached_address = 0;
}

bool process_image_read_word(struct process_image *image, uint64_t address, uint64_t *word)
{
    uint64_t offset = address % sizeof image->cached, page = address - offset;
    if (page == 0 || offset > sizeof image->cached - sizeof *word)
        return read_bytes(image->memory, address, word, sizeof *word);
    if (page != image->cached_address)
        image->cached_address =
            read_bytes(image->memory, page, image->cached, sizeof image->cached) ? page : 0;
    memcpy(word, image->cached + offset, sizeof *word);
    return image->cached_address != 0;
}

static int compare_address(const void *address, const void *item)
{
    const struct mapping *mapping = item;
    uint64_t wanted = *(const uint64_t *)address;
    return (wanted >= mapping->end) - (wanted < mapping->start);
}

const struct mapping *process_image_mapping(const struct process_image *image, uint64_t address)
{
    return image->count == 0 ? NULL
                             : bsearch(&address, image->mappings, image->count,
                                       sizeof *image->mappings, compare_address);
}

static enum code_owner owner_of(const char *name)
{
    static const struct {
        const char *start;
        enum code_owner owner;
    } known[] = {{"libc.so", OWNER_LIBC},        {"libc-2.", OWNER_LIBC},
                 {"libpthread", OWNER_LIBC},     {"[vdso]", OWNER_LIBC},
                 {"libmpi_abi.so", OWNER_WEFT},  {"libmpi.so", OWNER_WEFT},
                 {"python3", OWNER_PYTHON},      {"libpython3", OWNER_PYTHON},
                 {"MPI.cpython-", OWNER_PYTHON}, {"MPI.mpich.", OWNER_PYTHON},
                 {"MPI.openmpi.", OWNER_PYTHON}, {"MPI.mpiabi.", OWNER_PYTHON},
                 {"_ctypes.", OWNER_PYTHON},     {"libffi.", OWNER_PYTHON}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_starts_with(name, known[i].start))
            return known[i].owner;
    return OWNER_PROGRAM;
}

/* The file may have been rebuilt since, or be another one outside the rank's container. */
static int open_if_same(char *path, const uint8_t mapped[FINGERPRINT_SIZE])
{
    uint8_t found[FINGERPRINT_SIZE];
    struct stat status;
    int descriptor =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    free(path);
    if (descriptor >= 0 && (!read_bytes(descriptor, 0, found, sizeof found) ||
                            memcmp(found, mapped, sizeof found) != 0)) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

/* The kernel's own library is in no file, and a loop that reads the clock is mostly in it. */
static int copy_vdso(const struct process_image *image, const struct mapping *mapping)
{
    size_t size = mapping->end - mapping->start;
    void *bytes = xcalloc(size, 1);
    int descriptor = memfd_create("vdso", MFD_CLOEXEC);
    if (descriptor >= 0 && (!read_bytes(image->memory, mapping->start, bytes, size) ||
                            write(descriptor, bytes, size) != (ssize_t)size)) {
        close(descriptor);
        descriptor = -1;
    }
    free(bytes);
    return descriptor;
}

static void open_file(const struct process_image *image, const struct mapping *mapping,
                      struct code_file *file)
{
    union {
        Elf64_Ehdr header;
        uint8_t bytes[FINGERPRINT_SIZE];
    } mapped;
    if (!read_bytes(image->memory, mapping->base, &mapped, sizeof mapped) ||
        memcmp(mapped.bytes, ELFMAG, SELFMAG) != 0)
        return;
    file->is_relocated = mapped.header.e_type == ET_DYN;
    file->entry = mapped.header.e_entry;
    int found =
        *file->path != '/'
            ? copy_vdso(image, mapping)
            : open_if_same(xasprintf("/proc/%d/root%s", image->pid, file->path), mapped.bytes);
    if (found < 0)
        found = open_if_same(xasprintf("%s", file->path), mapped.bytes);
    if (found < 0)
        found = open_if_same(xasprintf("/proc/%d/exe", image->pid), mapped.bytes);
    file->descriptor = found;
    snprintf(file->open_path, sizeof file->open_path, "/proc/self/fd/%d", found);
}

struct code_file *process_image_file(const struct process_image *image,
                                     const struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    if (*mapping->path != '/' && strcmp(mapping->path, "[vdso]") != 0)
        return NULL;
    struct code_file *file = files;
    while (file && (file->inode != mapping->inode || !text_starts_with(mapping->path, file->path)))
        file = file->next;
    if (!file) {
        file = xcalloc(1, sizeof *file);
        *file = (struct code_file){.next = files, .inode = mapping->inode, .descriptor = -1};
        const char *mark = strstr(mapping->path, deleted);
        file->path = xasprintf("%.*s", mark ? (int)(mark - mapping->path) : -1, mapping->path);
        file->name = basename(file->path);
        file->owner = owner_of(file->name);
        files = file;
    }
    if (file->descriptor < 0) /* the process that was tried before may just have ended */
        open_file(image, mapping, file);
    return file;
}
