/* Another process's memory, and the files that its code comes from. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

enum code_owner { OWNER_PROGRAM, OWNER_LIBC, OWNER_WEFT, OWNER_PYTHON };

/* Shared by all processes that map it, and open until this one ends. */
struct code_file {
    struct code_file *next;
    char *path; /* as those processes see it */
    const char *name;
    uint64_t inode;
    enum code_owner owner;
    int descriptor;     /* -1 if what they have mapped cannot be found */
    char open_path[32]; /* leads to the descriptor */
    bool is_relocated;
    uint64_t entry;
};

struct mapping {
    uint64_t start, end;
    uint64_t base; /* where its file's first mapping starts */
    uint64_t inode;
    bool is_readable, is_writable, is_executable;
    char *path; /* or a name such as "[stack]", or "" */
};

struct process_image {
    pid_t pid;
    int memory;
    struct mapping *mappings; /* by rising address */
    int count;
    uint64_t cached_address;
    uint8_t cached[4 * KIB];
};

/* Takes over descriptors of /proc/PID/maps and /proc/PID/mem. */
void process_image_open(struct process_image *image, pid_t pid, int maps, int memory);
void process_image_close(struct process_image *image);

/* Reads through a cache, which process_image_forget empties. */
bool process_image_read_word(struct process_image *image, uint64_t address, uint64_t *word);
void process_image_forget(struct process_image *image);

/* NULL if nothing is mapped there. */
const struct mapping *process_image_mapping(const struct process_image *image, uint64_t address);

/* NULL if the mapping has no file. */
struct code_file *process_image_file(const struct process_image *image,
                                     const struct mapping *mapping);
