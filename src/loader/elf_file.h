/* Reads programs and shared libraries of this machine's kind. Any offset in them may be wrong. */
#pragma once

#include "base/compiler.h"

#include <elf.h>

struct elf_file {
    const char *bytes;
    size_t size;
};

/* The entries of a section, and the strings that they name. Empty if the section is missing. */
struct elf_table {
    const void *entries;
    size_t count;
    const char *strings;
    size_t strings_size;
};

/* False if the path is not a readable, 64-bit ELF file. */
bool elf_open(const char *path, struct elf_file *file);

void elf_close(struct elf_file *file);

/* The most static thread-local storage that loading the file can take, padding included. */
size_t elf_tls_size(const struct elf_file *file);

/* Entries of type Elf64_Sym. */
struct elf_table elf_symbols(const struct elf_file *file);

bool elf_is_dynamic(const struct elf_file *file);

/* Also sees symbols that are not exported, unless the file is stripped. */
bool elf_defines(const struct elf_file *file, const char *name);

/* Whether a symbol that the file defines is only its copy of a library's variable. */
bool elf_is_copy(const struct elf_file *file, size_t symbol_index);

/* Entries of type Elf64_Dyn. */
struct elf_table elf_dynamic_entries(const struct elf_file *file);

/* "" if the offset is out of range. */
const char *elf_string(const struct elf_table *table, uint64_t offset);
