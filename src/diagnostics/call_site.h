/* From a call site in this process to a place in the program's source. A site is a return address,
 * or stands for one together with the Python line that led to it. */
#pragma once

#include "diagnostics/current_call.h"
#include "diagnostics/python_stack.h"
#include "diagnostics/source_lines.h"

const void *call_site_in_python(const void *return_address);

/* The site of the call that this thread is in. Unlike call_site, it knows Python's lines. The same
 * place gives the same site, which stays valid. Hold the main lock. */
static inline const void *call_site_here(void)
{
    const void *address = call_site(&current_call);
    return UNLIKELY(python_is_present()) ? call_site_in_python(address) : address;
}

/* The thread's current_call, for a record that another thread may read. */
static inline struct mpi_call current_call_with_site(void)
{
    return (struct mpi_call){.name = current_call.name, .caller = call_site_here()};
}

/* Reads no file, and `object` stays valid for as long as it is loaded. */
struct code_address source_address(const void *site);

/* As source_describe, but "" if the site is in mpi4py and its Python line is not known. */
const char *source_locate(const void *site, char text[SOURCE_TEXT_SIZE]);
