#include "diagnostics/source_lines.h"

#include "base/dynamic_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The little that is used of libdw, whose headers a build should not need. Its objects are opaque.
 */
struct dwfl_callbacks {
    void *find_elf, *find_debuginfo, *section_address, *debuginfo_path;
};

static struct dwfl_callbacks callbacks;
static struct {
    void *(*begin)(const struct dwfl_callbacks *callbacks);
    void *(*report_elf)(void *session, const char *name, const char *path, int descriptor,
                        uint64_t base, bool add_segment_address);
    int (*report_end)(void *session, void *removed, void *argument);
    void *(*next_unit)(void *module, void *unit, uint64_t *bias);
    const char *(*symbol_at)(void *module, uint64_t address);
    int (*unit_has)(void *unit, uint64_t address);
    void *(*line_at)(void *unit, uint64_t address);
    int (*line_number)(void *line, int *number);
    const char *(*line_file)(void *line, void *time, void *length);
} dw;

/* The files that have been opened, which stay so. */
static struct object_file {
    struct object_file *next;
    void *session, *module; /* the module is NULL if the file cannot be read */
    char path[];
} * files;

static bool load_libdw(void)
{
    /* Of the ways to find separate debug files, this is the one that never asks the network. */
    const struct library_symbol symbols[] = {
        {"dwfl_build_id_find_debuginfo", &callbacks.find_debuginfo},
        {"dwfl_begin", &dw.begin},
        {"dwfl_report_elf", &dw.report_elf},
        {"dwfl_report_end", &dw.report_end},
        {"dwfl_module_nextcu", &dw.next_unit},
        {"dwfl_module_addrname", &dw.symbol_at},
        {"dwarf_haspc", &dw.unit_has},
        {"dwarf_getsrc_die", &dw.line_at},
        {"dwarf_lineno", &dw.line_number},
        {"dwarf_linesrc", &dw.line_file},
    };
    return dw.line_file || library_load("libdw.so.1", symbols, COUNT_OF(symbols));
}

static void open_module(struct object_file *file)
{
    int descriptor = load_libdw() ? open(file->path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return;
    file->session = dw.begin(&callbacks);
    if (file->session) {
        file->module = dw.report_elf(file->session, file->path, file->path, descriptor, 0, true);
        dw.report_end(file->session, NULL, NULL);
    }
    if (!file->module)
        close(descriptor);
}

void *source_module(const char *path)
{
    for (const struct object_file *file = files; file; file = file->next)
        if (strcmp(file->path, path) == 0)
            return file->module;
    size_t size = strlen(path) + 1;
    struct object_file *file = calloc(1, sizeof *file + size);
    if (!file)
        return NULL;
    memcpy(file->path, path, size);
    open_module(file);
    file->next = files;
    files = file;
    return file->module;
}

/* Asks each compilation unit, since Clang leaves out the index from addresses to units. */
bool source_find_line(void *module, uint64_t address, struct source_line *found)
{
    uint64_t bias = 0;
    for (void *unit = NULL; (unit = dw.next_unit(module, unit, &bias));) {
        void *line =
            dw.unit_has(unit, address - bias) > 0 ? dw.line_at(unit, address - bias) : NULL;
        const char *file = line ? dw.line_file(line, NULL, NULL) : NULL;
        int number = 0;
        if (file && dw.line_number(line, &number) == 0 && number > 0) {
            *found = (struct source_line){file, number, unit, address - bias};
            return true;
        }
    }
    return false;
}

static bool describe_line(void *module, uint64_t address, char text[SOURCE_TEXT_SIZE])
{
    struct source_line line;
    if (!source_find_line(module, address, &line))
        return false;
    snprintf(text, SOURCE_TEXT_SIZE, "%s:%d", basename(line.file), line.number);
    return true;
}

/* Makes "Grid<std::pair<int, int> >::get" into "Grid<>::get", up to the name of any operator. */
static void drop_template_arguments(char *name)
{
    char *kept = name;
    for (int depth = 0; *name && (depth > 0 || strncmp(name, "operator", 8) != 0); name++) {
        depth -= *name == '>' && depth > 0;
        if (depth == 0)
            *kept++ = *name;
        depth += *name == '<';
    }
    memmove(kept, name, strlen(name) + 1);
}

/* A C++ program brings the function that makes its symbols readable. Parameters are left out. */
void source_describe_symbol(const char *symbol, char text[SOURCE_TEXT_SIZE])
{
    char *(*demangle)(const char *symbol, char *buffer, size_t *size, int *status);
    void *address = strncmp(symbol, "_Z", 2) == 0 ? dlsym(RTLD_DEFAULT, "__cxa_demangle") : NULL;
    memcpy(&demangle, &address, sizeof address);
    char *name = address ? demangle(symbol, NULL, NULL, &(int){0}) : NULL;
    char *parameters = name ? strrchr(name, '(') : NULL;
    if (parameters)
        *parameters = '\0';
    if (name)
        drop_template_arguments(name);
    snprintf(text, SOURCE_TEXT_SIZE, "%s", name ? name : symbol);
    free(name);
}

static const char *describe_native(struct code_address address, char text[SOURCE_TEXT_SIZE])
{
    void *module = *address.object ? source_module(address.object) : NULL;
    if (module && describe_line(module, address.offset, text))
        return text;
    const char *function = module ? dw.symbol_at(module, address.offset) : NULL;
    if (function)
        source_describe_symbol(function, text);
    else if (*address.object)
        snprintf(text, SOURCE_TEXT_SIZE, "%s+0x%" PRIx64, basename(address.object), address.offset);
    else
        snprintf(text, SOURCE_TEXT_SIZE, "an unknown place");
    return text;
}

const char *source_describe(struct code_address address, char text[SOURCE_TEXT_SIZE])
{
    const char *python = strrchr(address.object, '\n');
    if (!python)
        return describe_native(address, text);
    char object[PATH_MAX];
    snprintf(object, sizeof object, "%.*s", (int)(python - address.object), address.object);
    size_t length =
        *object ? strlen(describe_native((struct code_address){object, address.offset}, text)) : 0;
    snprintf(text + length, SOURCE_TEXT_SIZE - length, "%s%s", length ? " from " : "", python + 1);
    return text;
}
