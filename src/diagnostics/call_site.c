#include "diagnostics/call_site.h"

#include "base/text_hash.h"

#include <limits.h>
#include <link.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PYTHON_SITE_LIMIT = 8192, RECENT_BITS = 10, KEY_LINE_WORDS = 32 };
static const uint64_t KEY_MULTIPLIER = 0x9e3779b97f4a7c15;

/* A Python site is the address of one of `addresses`. */
static struct python_sites {
    struct code_address addresses[PYTHON_SITE_LIMIT];
    int count;
    void *tree; /* of tsearch, over those */
    struct recent_site {
        uint64_t key; /* see key_of */
        const void *site;
    } recent[1 << RECENT_BITS];
} * python_sites;

static const char *program_path(void)
{
    static char path[PATH_MAX];
    if (!*path && readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        return "";
    return path;
}

/* Turns the address in `offset` into one of this object's, if the object has it. */
static int search_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct code_address *address = argument;
    uint64_t offset = address->offset - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz) {
            *address = (struct code_address){
                *object->dlpi_name ? object->dlpi_name : program_path(), offset};
            return true;
        }
    }
    return false;
}

/* Not dladdr, which waits for another thread's dlopen, whose constructors may wait for MPI. */
static struct code_address native_address(const void *return_address)
{
    /* The call is the instruction before the one that it returns to. */
    struct code_address address = {"", (uintptr_t)return_address - 1};
    bool is_found = return_address && dl_iterate_phdr(search_object, &address);
    return is_found ? address : (struct code_address){"", 0};
}

static bool is_python_site(const void *site)
{
    return python_sites &&
           (uintptr_t)site - (uintptr_t)python_sites->addresses < sizeof python_sites->addresses;
}

struct code_address source_address(const void *site)
{
    return is_python_site(site) ? *(const struct code_address *)site
                                : python_join(native_address(site), "", NULL, 0);
}

const char *source_locate(const void *site, char text[SOURCE_TEXT_SIZE])
{
    *text = '\0';
    if (!is_python_site(site) && python_is_binding(native_address(site).object))
        return text;
    return source_describe(source_address(site), text);
}

static int compare_addresses(const void *first, const void *second)
{
    const struct code_address *one = first, *other = second;
    if (one->offset != other->offset)
        return one->offset < other->offset ? -1 : 1;
    return strcmp(one->object, other->object);
}

/* Without room for another site, the return address has to do. */
static const void *find_site(const void *return_address, const char *place)
{
    char text[PATH_MAX + SOURCE_TEXT_SIZE];
    struct code_address address =
        python_join(native_address(return_address), place, text, sizeof text);
    const void **found = tfind(&address, &python_sites->tree, compare_addresses);
    if (found)
        return *found;
    char *object = python_sites->count < PYTHON_SITE_LIMIT ? strdup(address.object) : NULL;
    if (!object)
        return return_address;
    struct code_address *site = &python_sites->addresses[python_sites->count++];
    *site = (struct code_address){object, address.offset};
    tsearch(site, &python_sites->tree, compare_addresses);
    return site;
}

static uint64_t add_to_key(uint64_t key, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        key = (key ^ key >> 32 ^ words[i]) * KEY_MULTIPLIER;
    return key;
}

/* Not the code's address alone, since other code gets that once it has been freed. Pieces of text
 * that are given to exec may differ in nothing but their lines. */
static uint64_t key_of(const void *return_address, const struct python_cursor *frame)
{
    const uint64_t parts[] = {(uintptr_t)return_address, frame->code,
                              frame->linetable,          frame->linetable_size,
                              (uint64_t)frame->position, (uint64_t)frame->first_line};
    uint64_t lines[KEY_LINE_WORDS] = {0};
    size_t size = python_cursor_linetable(frame, 0, lines, sizeof lines);
    uint64_t key = text_hash(TEXT_HASH_START, basename(frame->file));
    key = add_to_key(key, parts, COUNT_OF(parts));
    return add_to_key(key, lines, (size + sizeof *lines - 1) / sizeof *lines);
}

/* A thread's frames stand still while it is in MPI. But the main thread frees the other threads'
 * when Python ends. */
static pid_t how_to_read_own_frames(void)
{
    static THREAD_LOCAL bool is_known;
    static THREAD_LOCAL pid_t process;
    if (!is_known)
        process = syscall(SYS_gettid) == getpid() ? PYTHON_READ_DIRECTLY : getpid();
    is_known = true;
    return process;
}

static const void *site_in_frame(const void *return_address, const struct python_cursor *frame)
{
    char place[SOURCE_TEXT_SIZE];
    return python_describe(frame, place) ? find_site(return_address, place) : return_address;
}

/* mpi4py finalizes MPI when Python has ended, perhaps by a tail call. */
static const void *site_without_python(const void *return_address)
{
    const char *object = native_address(return_address).object;
    bool is_exit = python_is_binding(object) || strstr(basename(object), "python3.");
    return is_exit ? find_site(NULL, "Python's exit") : return_address;
}

const void *call_site_in_python(const void *return_address)
{
    if (!python_sites && !(python_sites = calloc(1, sizeof *python_sites)))
        return return_address;
    struct python_cursor frame;
    python_cursor_start(&frame, &python_runtime.layout, how_to_read_own_frames(),
                        python_thread_state());
    bool has_frame = python_find_caller(&frame);
    if (!has_frame && python_is_running())
        return return_address;
    uint64_t key =
        has_frame ? key_of(return_address, &frame) : (uintptr_t)return_address * KEY_MULTIPLIER;
    struct recent_site *recent = &python_sites->recent[key >> (64 - RECENT_BITS)];
    if (recent->key != key)
        *recent = (struct recent_site){key, has_frame ? site_in_frame(return_address, &frame)
                                                      : site_without_python(return_address)};
    return recent->site;
}
