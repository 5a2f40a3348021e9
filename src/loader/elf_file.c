#include "loader/elf_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* NULL unless the whole range lies in the file, and is aligned. */
static const void *range_of(const struct elf_file *file, uint64_t offset, uint64_t size,
                            size_t alignment)
{
    bool fits = offset <= file->size && size <= file->size - offset && offset % alignment == 0;
    return fits ? file->bytes + offset : NULL;
}

static const Elf64_Ehdr *header_of(const struct elf_file *file)
{
    return (const Elf64_Ehdr *)file->bytes;
}

static const Elf64_Phdr *find_segment(const struct elf_file *file, uint32_t type)
{
    const Elf64_Ehdr *header = header_of(file);
    const Elf64_Phdr *segments =
        range_of(file, header->e_phoff, header->e_phnum * sizeof *segments, _Alignof(Elf64_Phdr));
    for (size_t i = 0; segments && i < header->e_phnum; i++)
        if (segments[i].p_type == type)
            return &segments[i];
    return NULL;
}

bool elf_open(const char *path, struct elf_file *file)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(descriptor, &status) == 0 && status.st_size >= (off_t)sizeof(Elf64_Ehdr))
        bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return false;

    *file = (struct elf_file){bytes, status.st_size};
    const unsigned char *identity = header_of(file)->e_ident;
    if (memcmp(identity, ELFMAG, SELFMAG) == 0 && identity[EI_CLASS] == ELFCLASS64)
        return true;
    elf_close(file);
    return false;
}

void elf_close(struct elf_file *file)
{
    munmap((void *)file->bytes, file->size);
}

size_t elf_tls_size(const struct elf_file *file)
{
    const Elf64_Phdr *segment = find_segment(file, PT_TLS);
    return segment ? segment->p_memsz + segment->p_align : 0;
}

static const Elf64_Shdr *sections_of(const struct elf_file *file)
{
    const Elf64_Ehdr *header = header_of(file);
    return range_of(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr),
                    _Alignof(Elf64_Shdr));
}

static struct elf_table find_table(const struct elf_file *file, uint32_t type, size_t entry_size)
{
    const Elf64_Ehdr *header = header_of(file);
    const Elf64_Shdr *sections = sections_of(file);
    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        const Elf64_Shdr *section = &sections[i];
        if (section->sh_type != type || section->sh_link >= header->e_shnum)
            continue;
        const Elf64_Shdr *names = &sections[section->sh_link];
        struct elf_table table = {
            .entries = range_of(file, section->sh_offset, section->sh_size, sizeof(uint64_t)),
            .count = section->sh_size / entry_size,
            .strings = range_of(file, names->sh_offset, names->sh_size, 1),
            .strings_size = names->sh_size,
        };
        if (table.entries && table.strings && table.strings_size > 0 &&
            table.strings[table.strings_size - 1] == '\0')
            return table;
    }
    return (struct elf_table){0};
}

struct elf_table elf_symbols(const struct elf_file *file)
{
    return find_table(file, SHT_DYNSYM, sizeof(Elf64_Sym));
}

bool elf_is_dynamic(const struct elf_file *file)
{
    return find_segment(file, PT_DYNAMIC);
}

static bool table_defines(struct elf_table table, const char *name)
{
    const Elf64_Sym *symbols = table.entries;
    for (size_t i = 0; i < table.count; i++)
        if (symbols[i].st_shndx != SHN_UNDEF &&
            strcmp(elf_string(&table, symbols[i].st_name), name) == 0)
            return true;
    return false;
}

bool elf_defines(const struct elf_file *file, const char *name)
{
    return table_defines(elf_symbols(file), name) ||
           table_defines(find_table(file, SHT_SYMTAB, sizeof(Elf64_Sym)), name);
}

bool elf_is_copy(const struct elf_file *file, size_t symbol_index)
{
    uint32_t copy = header_of(file)->e_machine == EM_AARCH64 ? R_AARCH64_COPY : R_X86_64_COPY;
    const Elf64_Shdr *sections = sections_of(file);
    for (size_t i = 0; sections && i < header_of(file)->e_shnum; i++) {
        const Elf64_Rela *entries =
            range_of(file, sections[i].sh_offset, sections[i].sh_size, _Alignof(Elf64_Rela));
        if (sections[i].sh_type != SHT_RELA || !entries)
            continue;
        /* Linkers put copies last. */
        for (size_t k = sections[i].sh_size / sizeof *entries; k-- > 0;)
            if (entries[k].r_info == ELF64_R_INFO(symbol_index, copy))
                return true;
    }
    return false;
}

struct elf_table elf_dynamic_entries(const struct elf_file *file)
{
    return find_table(file, SHT_DYNAMIC, sizeof(Elf64_Dyn));
}

const char *elf_string(const struct elf_table *table, uint64_t offset)
{
    return offset < table->strings_size ? table->strings + offset : "";
}
