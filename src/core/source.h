/* From an address in the program to a place in its source. libdw is loaded by the first look-up, so
 * these are for reports and not for fast paths. Callers hold the lane's lock. */
#pragma once

#include "base/compiler.h"

enum { SOURCE_TEXT_SIZE = 160 };

/* An address in a form that holds in any process that sees the same files. */
struct code_address {
    const char *object; /* the path of the program or library; "" if the address is in none */
    uint64_t offset;    /* the address as that file has it */
};

/* Takes a return address, such as that of call_site. Reads no file, and `object` stays valid for
 * as long as it is loaded. */
struct code_address source_address(const void *return_address);

/* Writes "solver.c:42"; without debug information "solve"; without symbols "solver+0x1a2b"; and for
 * no object "an unknown place". Returns `text`. */
const char *source_describe(struct code_address address, char text[SOURCE_TEXT_SIZE]);

static inline const char *source_locate(const void *return_address, char text[SOURCE_TEXT_SIZE])
{
    return source_describe(source_address(return_address), text);
}
