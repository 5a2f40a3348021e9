#include "tools/check/buffers.h"

#include "bootstrap/bootstrap.h"
#include "tools/check/checksum.h"
#include "tools/check/heap_block.h"
#include "tools/check/internal.h"
#include "tools/check/receive_range.h"
#include "tools/check/variables.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct examined_buffer {
    struct check_site *site;
    enum buffer_role role;
    struct span span;
    uintptr_t start; /* of the memory that it touches */
    size_t size;
};

/* The text goes on from "the send buffer of rank 0's MPI_Send at a.c:3, 8 x MPI_INT,". */
static COLD PRINTF_LIKE(3, 4) void report(const struct examined_buffer *buffer,
                                          enum diagnostic_kind kind, const char *format, ...)
{
    static const char *const nouns[BUFFER_ROLES] = {[BUFFER_READ] = "send buffer",
                                                    [BUFFER_WRITTEN] = "receive buffer",
                                                    [BUFFER_EXPOSED] = "memory",
                                                    [BUFFER_AT_TARGET] = "target buffer"};
    struct check_diagnostic diagnostic;
    if (!diagnostic_begin(&diagnostic, kind, &buffer->site->location, NULL))
        return;
    char fault[400];
    va_list values;
    va_start(values, format);
    vsnprintf(fault, sizeof fault, format, values);
    va_end(values);
    diagnostic_report(&diagnostic, "the %s of rank %d's %s, %" PRId64 " x %.64s, %s",
                      nouns[buffer->role], this_job.rank, diagnostic.here, buffer->span.count,
                      datatype_label(buffer->span.type), fault);
}

/* Whether displacements of the program's choosing are in it. Those may lead from one variable or
 * block to another. */
static bool may_join_objects(const struct datatype *type)
{
    for (;; type = type->contents.types[0]) {
        int combiner = type->contents.combiner;
        if (type->permanent)
            return false;
        if (combiner != WEFT_COMBINER_CONTIGUOUS && combiner != WEFT_COMBINER_VECTOR &&
            combiner != WEFT_COMBINER_SUBARRAY && combiner != WEFT_COMBINER_DARRAY &&
            combiner != WEFT_COMBINER_RESIZED && combiner != WEFT_COMBINER_DUP)
            return true;
    }
}

/* By how many bytes the buffer runs past the end of the object in which it starts. */
static size_t overrun(const struct examined_buffer *buffer, uintptr_t end)
{
    const struct datatype *type = buffer->span.type;
    size_t room = end > buffer->start ? end - buffer->start : 0;
    if (buffer->size <= room || ((size_t)type->true_extent > room && may_join_objects(type)))
        return 0;
    return buffer->size - room;
}

static void check_types(const struct examined_buffer *buffer, const struct variable *variable)
{
    struct type_mismatch mismatch;
    if (variable_find_mismatch(variable, &buffer->span, &mismatch))
        report(buffer, DIAGNOSTIC_VARIABLES,
               "expects %s at byte %zu of %s%.64s, but the variable has %s%.64s there; use the "
               "datatype that matches it",
               datatype_label(mismatch.basic), mismatch.offset, variable->is_pointee ? "*" : "",
               variable->name, mismatch.is_aligned ? "" : "a part of one ", mismatch.declared);
}

static void check_variable(const struct examined_buffer *buffer, const struct variable *variable)
{
    size_t excess = overrun(buffer, variable->end);
    if (excess > 0)
        report(buffer, DIAGNOSTIC_VARIABLES,
               "runs %zu bytes past the end of %.64s, which has %zu; correct the count or the "
               "datatype, or make the variable larger",
               excess, variable->name, (size_t)(variable->end - variable->start));
    else
        check_types(buffer, variable);
}

/* Returns whether it found a fault. */
static bool check_heap_block(const struct examined_buffer *buffer)
{
    struct heap_block block = heap_block_at(buffer->start, buffer->size);
    size_t excess = block.state == HEAP_IN_USE ? overrun(buffer, block.end) : 0;
    if (block.state == HEAP_FREED)
        report(buffer, DIAGNOSTIC_MEMORY,
               "is in a part of the heap that is free; free a buffer only after its last use");
    else if (excess > 0)
        report(buffer, DIAGNOSTIC_MEMORY,
               "runs at least %zu bytes past the end of its heap block, which has at most %zu; "
               "correct the count or the datatype, or allocate more",
               excess, (size_t)(block.end - block.start));
    return block.state == HEAP_FREED || excess > 0;
}

/* The gaps of a buffer need not be mapped. */
static bool end_is_mapped(const struct examined_buffer *buffer)
{
    return buffer->span.type->contiguous ? range_is_mapped(buffer->start, buffer->size)
                                         : range_is_mapped(buffer->start + buffer->size - 1, 1);
}

static void check_memory(const struct examined_buffer *buffer)
{
    if (!range_is_mapped(buffer->start, 1)) {
        report(buffer, DIAGNOSTIC_MEMORY,
               "starts at %#" PRIxPTR ", where no memory is mapped; set the pointer, and free a "
               "buffer only after its last use",
               buffer->start);
        return;
    }
    struct variable variable;
    bool wants_variables = diagnostic_is_wanted(DIAGNOSTIC_VARIABLES);
    if (wants_variables && variable_at(buffer->start, buffer->size, &variable))
        check_variable(buffer, &variable);
    else if (diagnostic_is_wanted(DIAGNOSTIC_MEMORY) && check_heap_block(buffer))
        return;
    else if (!end_is_mapped(buffer))
        report(buffer, DIAGNOSTIC_MEMORY,
               "runs into memory that is not mapped; correct the count or the datatype, or "
               "allocate more");
    else if (wants_variables && variable_behind_pointer(&buffer->span, &variable))
        check_types(buffer, &variable);
}

void buffer_examine(struct check_site *site, const struct span *span, enum buffer_role role)
{
    int64_t bytes, low, size;
    if (__builtin_mul_overflow(span->count, span->type->size, &bytes) || bytes <= 0 ||
        !datatype_span(span->type, span->count, &low, &size))
        return;
    struct examined_buffer buffer = {site, role, *span, span->address + (uintptr_t)low,
                                     (size_t)size};
    int saved_errno = errno;
    if (role != BUFFER_READ && diagnostic_is_wanted(DIAGNOSTIC_OVERLAP) &&
        span_overlaps_itself(span))
        report(&buffer, DIAGNOSTIC_OVERLAP,
               "names some bytes twice, so what they will hold is undefined; correct the "
               "datatype's strides, displacements or extent");
    if (role != BUFFER_AT_TARGET && span_is_on_host(span))
        check_memory(&buffer);
    errno = saved_errno;
}

void check_buffers(struct span read, struct span written)
{
    struct check_site *site = site_here();
    buffer_check(site, &read, BUFFER_READ);
    buffer_check(site, &written, BUFFER_WRITTEN);
}
