/* From an address in a program's file to a place in its source. libdw is loaded by the first
 * look-up, so this is for reports and not for fast paths. In a rank, hold the global lock. */
#pragma once

#include "base/compiler.h"

enum { SOURCE_TEXT_SIZE = 160 };

/* An address in a form that holds in any process that sees the same files. If Python led to the
 * address, `object` goes on with a line break and "job.py:12", which source_describe shows too. */
struct code_address {
    const char *object; /* the path of the program or library; "" if the address is in none */
    uint64_t offset;    /* the address as that file has it */
};

/* Writes "solver.c:42"; without debug information "solve"; without symbols "solver+0x1a2b"; and for
 * no object "an unknown place". Returns `text`. */
const char *source_describe(struct code_address address, char text[SOURCE_TEXT_SIZE]);

/* The steps of that, for those who ask libdw for more. A module is its Dwfl_Module, or NULL if the
 * file cannot be read. */
void *source_module(const char *path);

struct source_line {
    const char *file;
    int number;
    void *unit;       /* the Dwarf_Die of its compilation unit */
    uint64_t address; /* as that has it */
};

bool source_find_line(void *module, uint64_t address, struct source_line *found);
void source_describe_symbol(const char *symbol, char text[SOURCE_TEXT_SIZE]);
