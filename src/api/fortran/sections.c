#include "api/fortran/sections.h"

#include "accelerator/detect.h"
#include "datatype/calls.h"
#include "p2p/request/request.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* Level 0 is inside one element, and each dimension adds a level. */
enum { MAX_LEVELS = 16 };

struct array_section {
    char *base;
    int64_t element_size, elements;
    int levels;
    int64_t counts[MAX_LEVELS], strides[MAX_LEVELS]; /* strides are in bytes */
    bool contiguous;
};

struct section_staging {
    struct section_staging *next;
    struct array_section section;
    bool needs_write_back;
    /* NULL unless the operation writes. Meanwhile the program or other requests may change the
     * parts of the section that it does not receive into, so only what differs is written back. */
    char *original;
    /* In the first staging of a request: its class, which wraps the one that it had. */
    struct request_class class;
    const struct request_class *inner;
    alignas(16) char bytes[];
};

static void add_level(struct array_section *section, int64_t count, int64_t stride)
{
    assert(section->levels < MAX_LEVELS);
    section->contiguous &= count == 1 || stride == section->elements * section->element_size;
    section->counts[section->levels] = count;
    section->strides[section->levels++] = stride;
    section->elements *= MAX(count, 0);
}

/* In the other descriptor these fields overlay the element's size, and would make it terabytes. */
static bool is_c_descriptor(const struct c_descriptor *array)
{
    enum { VERSION = 1, NEITHER_POINTER_NOR_ALLOCATABLE = 2 };
    return array->version == VERSION && array->attribute == NEITHER_POINTER_NOR_ALLOCATABLE &&
           array->rank >= 0 && array->rank < MAX_LEVELS;
}

/* Flang's version is a date. Its code for the type, which is never 0, lies in `attribute`. */
static bool is_flangs(const struct c_descriptor *array)
{
    enum { FIRST_VERSION = 20180515, LAST_VERSION = 20991231 };
    return array->version >= FIRST_VERSION && array->version <= LAST_VERSION &&
           array->attribute != 0 && array->rank >= 0 && array->rank < MAX_LEVELS;
}

/* gfortran describes the container of a class(*) variable, and what a C pointer points to. */
static bool is_misdescribed(const struct c_descriptor *array)
{
    enum { OTHER = -1, C_POINTER = 7, C_FUNCTION_POINTER = 8, SMALLEST_CONTAINER = 16 };
    if (array->type == C_POINTER || array->type == C_FUNCTION_POINTER)
        return array->rank == 0;
    return array->type == OTHER && array->element_size >= SMALLEST_CONTAINER;
}

/* Flang keeps its version and type where the size is, and Intel its flags where the version and
 * type are. Version 1 marks memory from an OpenMP allocator. */
static bool is_gfortrans(const struct gfortran_descriptor *array)
{
    enum { LAST_TYPE = 15 };
    return array->element_size >> 40 == 0 && (array->version == 0 || array->version == 1) &&
           array->rank >= 0 && array->rank < MAX_LEVELS && array->type > 0 &&
           array->type <= LAST_TYPE;
}

/* From version 12, gfortran numbers the program's own arrays from 1 when it passes them, and its
 * temporary copies from 0. An assumed-size array keeps its bounds, but looks empty. Programs built
 * for MPICH may come from any version, and those built for Open MPI pass no descriptors. */
static bool is_copy(const struct gfortran_descriptor *array)
{
#if !defined(ABI_MPICH) && defined(ONLY_COPIES_START_AT_0)
    bool copy = array->base && !is_c_descriptor((const void *)array) && is_gfortrans(array) &&
                array->rank > 0;
    for (int i = 0; copy && i < array->rank; i++)
        copy = array->dimensions[i].lower == 0 && array->dimensions[i].upper >= 0;
    return copy;
#else
    (void)array;
    return false;
#endif
}

static bool c_array_is_dense(const struct c_descriptor *array)
{
    size_t bytes = array->element_size;
    for (int i = 0; i < array->rank; i++) {
        if (UNLIKELY((size_t)array->dimensions[i].stride != bytes))
            return false;
        bytes *= (size_t)array->dimensions[i].extent;
    }
    return true;
}

static bool gfortran_array_is_dense(const struct gfortran_descriptor *array)
{
    size_t elements = 1;
    for (int i = 0; i < array->rank; i++) {
        if (UNLIKELY((size_t)array->dimensions[i].stride != elements))
            return false;
        elements *= (size_t)(array->dimensions[i].upper - array->dimensions[i].lower + 1);
    }
    return array->rank == 0 || array->span <= (ptrdiff_t)array->element_size;
}

bool section_is_plain(const struct gfortran_descriptor *array, int use)
{
    const struct c_descriptor *c_array = (const void *)array;
    if (UNLIKELY(!array->base))
        return false;
    if (is_c_descriptor(c_array))
        return !is_misdescribed(c_array) && c_array_is_dense(c_array);
    if (LIKELY(is_gfortrans(array)))
        return gfortran_array_is_dense(array) && !((use & SECTION_READ_LATER) && is_copy(array));
    return is_flangs(c_array) && c_array_is_dense(c_array);
}

size_t section_element_size(const struct gfortran_descriptor *array)
{
    const struct c_descriptor *c_array = (const void *)array;
    bool is_c = is_c_descriptor(c_array) || is_flangs(c_array);
    return is_c ? c_array->element_size : array->element_size;
}

void section_refuse_copy(struct fortran_call *call, const struct gfortran_descriptor *array,
                         const char *name)
{
    if (UNLIKELY(is_copy(array)) && !call->error)
        call->error = fail(WEFT_ERR_BUFFER,
                           "gfortran has passed %s as a temporary copy, as it does for a(:)%%x; "
                           "pass a(1)%%x, with a resized datatype if the call takes one, or see "
                           "\"Parts of elements\" in the manual",
                           name);
}

/* What cannot be read counts as contiguous, with an error in `call`. */
static NOINLINE void section_read(struct fortran_call *call,
                                  const struct gfortran_descriptor *array,
                                  struct array_section *section)
{
    const struct c_descriptor *c_array = (const void *)array;
    section->base = array->base;
    section->elements = section->levels = 1;
    section->element_size = 0;
    section->contiguous = true;
    if (!array->base) /* not allocated, so the rest is unset */
        return;
    if (is_c_descriptor(c_array) || is_flangs(c_array)) {
        if (!is_flangs(c_array) && is_misdescribed(c_array) && !call->error)
            call->error = fail(WEFT_ERR_BUFFER,
                               "gfortran cannot pass a class(*) variable or a single C pointer to "
                               "this call; use select type, or an array of C pointers");
        section->element_size = (int64_t)c_array->element_size;
        for (int i = 0; i < c_array->rank; i++)
            add_level(section, c_array->dimensions[i].extent, c_array->dimensions[i].stride);
    } else if (is_gfortrans(array)) {
        section->element_size = (int64_t)array->element_size;
        for (int i = 0; i < array->rank; i++)
            add_level(section, array->dimensions[i].upper - array->dimensions[i].lower + 1,
                      array->dimensions[i].stride * MAX(array->span, section->element_size));
    } else if (!call->error) {
        call->error = fail(WEFT_ERR_BUFFER,
                           "a buffer's array descriptor is not that of gfortran 8 or later, nor "
                           "Flang's, which Weft's mpi_f08 needs; compile with one of those, or "
                           "with 'use mpi'");
    }
    /* An assumed-size array looks empty too. */
    section->contiguous |= section->elements == 0 || section->element_size == 0;
}

void *section_start(struct fortran_call *call, const struct gfortran_descriptor *array)
{
    struct array_section section;
    if (UNLIKELY(!section_is_plain(array, 0)))
        section_read(call, array, &section);
    return buffer_f2c(array->base);
}

void *section_contiguous(struct fortran_call *call, const struct gfortran_descriptor *array,
                         const char *name)
{
    if (LIKELY(section_is_plain(array, 0)))
        return buffer_f2c(array->base);
    struct array_section section;
    section_read(call, array, &section);
    if (!section.contiguous && !call->error)
        call->error = fail(WEFT_ERR_BUFFER,
                           "%s is an array section with gaps, which this call cannot use; pass a "
                           "contiguous array",
                           name);
    return buffer_f2c(array->base);
}

static size_t size_of(const struct array_section *section)
{
    return (size_t)(section->elements * section->element_size);
}

static void copy_element(struct section_staging *staging, char *memory, size_t offset, bool back)
{
    size_t size = (size_t)staging->section.element_size;
    char *staged = staging->bytes + offset;
    if (!back) {
        memcpy(staged, memory, size);
        return;
    }
    for (size_t i = 0; i < size; i++)
        if (staged[i] != staging->original[offset + i])
            memory[i] = staged[i];
}

/* Starts at `offset` in the staged bytes, and returns where it ended. */
static size_t copy_level(struct section_staging *staging, int level, char *memory, size_t offset,
                         bool back)
{
    const struct array_section *section = &staging->section;
    if (level == 0) {
        copy_element(staging, memory, offset, back);
        return offset + (size_t)section->element_size;
    }
    for (int64_t i = 0; i < section->counts[level]; i++)
        offset = copy_level(staging, level - 1, memory + i * section->strides[level], offset, back);
    return offset;
}

static void copy(struct section_staging *staging, bool back)
{
    copy_level(staging, staging->section.levels - 1, staging->section.base, 0, back);
}

/* Also for a buffer that is only written, as the call may write just a part of it. */
static void stage(struct section_staging *staging)
{
    copy(staging, false);
    if (staging->original)
        memcpy(staging->original, staging->bytes, size_of(&staging->section));
    staging->needs_write_back = staging->original != NULL;
}

static void write_back(struct section_staging *stagings)
{
    for (struct section_staging *staging = stagings; staging; staging = staging->next) {
        if (staging->needs_write_back)
            copy(staging, true);
        staging->needs_write_back = false;
    }
}

static void free_stagings(struct section_staging *stagings)
{
    while (stagings) {
        struct section_staging *next = stagings->next;
        free(stagings);
        stagings = next;
    }
}

/* A CPU makes the copy, and reaches no memory of a device but managed memory. */
static int check_can_stage(const struct array_section *section)
{
    struct allocation allocation = {0};
    if (driver_may_be_loaded())
        TRY(driver_detect());
    if (driver)
        TRY(driver->query((uintptr_t)section->base, &allocation));
    if (!allocation.context || allocation.is_managed)
        return 0;
    return fail(WEFT_ERR_BUFFER,
                "a buffer is an array section with gaps in GPU memory, which this call cannot use; "
                "pass a contiguous array, with a datatype for the gaps");
}

static NOINLINE void *stage_if_needed(struct fortran_call *call,
                                      const struct gfortran_descriptor *array, int use)
{
    struct array_section section;
    section_read(call, array, &section);
    bool is_temporary = (use & SECTION_READ_LATER) && is_copy(array);
    if ((section.contiguous && !is_temporary) || call->error)
        return buffer_f2c(array->base);
    call->error = check_can_stage(&section);
    if (call->error)
        return NULL;
    bool keeps_original = use & SECTION_WRITTEN;
    size_t size = size_of(&section);
    struct section_staging *staging = malloc(sizeof *staging + (keeps_original ? 2 * size : size));
    if (!staging) {
        call->error = fail_no_memory("a copy of an array section");
        return NULL;
    }
    *staging = (struct section_staging){.next = call->stagings, .section = section};
    if (keeps_original)
        staging->original = staging->bytes + size;
    call->stagings = staging;
    stage(staging);
    return staging->bytes;
}

void *section_staged(struct fortran_call *call, const struct gfortran_descriptor *array, int use)
{
    return LIKELY(section_is_plain(array, use)) ? buffer_f2c(array->base)
                                                : stage_if_needed(call, array, use);
}

/* A type for the first `count` items of the section: so many whole units of the top level, then so
 * many of the level below, and so on down to single items. */
static int describe(const struct array_section *section, struct datatype *item, int64_t count,
                    struct datatype **result)
{
    struct datatype *units[MAX_LEVELS] = {item}, *pieces[MAX_LEVELS] = {0};
    int64_t items[MAX_LEVELS] = {1}, ones[MAX_LEVELS], offsets[MAX_LEVELS], offset = 0;
    int levels = MAX(section->levels, 1), error = 0;
    for (int level = 1; level < levels && !error; level++) {
        items[level] = items[level - 1] * section->counts[level - 1];
        error = weft_type_create_hvector(section->counts[level - 1], 1, section->strides[level - 1],
                                         units[level - 1], &units[level], true);
    }
    for (int piece = 0, level = levels - 1; level >= 0 && !error; piece++, level--) {
        int64_t whole = count / items[level];
        error = weft_type_create_hvector(whole, 1, section->strides[level], units[level],
                                         &pieces[piece], true);
        ones[piece] = 1;
        offsets[piece] = offset;
        offset += whole * section->strides[level];
        count -= whole * items[level];
    }
    if (!error)
        error = weft_type_create_struct(levels, ones, offsets, pieces, result, true);
    for (int level = 0; level < levels; level++) {
        if (level > 0 && units[level])
            weft_type_free(&units[level]);
        if (pieces[level])
            weft_type_free(&pieces[level]);
    }
    return error ? error : weft_type_commit(result);
}

/* Whether each element of the section holds a whole number of items. */
static bool tiles_elements(const struct datatype *item, const struct array_section *section)
{
    return item->extent > 0 && section->element_size % item->extent == 0 &&
           item->true_lower_bound >= 0 &&
           item->true_lower_bound + item->true_extent <= item->extent;
}

static bool fits(const struct datatype *item, int64_t count, const struct array_section *section)
{
    int64_t reach;
    return !__builtin_mul_overflow(count - 1, item->extent, &reach) && reach >= 0 &&
           item->true_lower_bound >= 0 &&
           reach <= section->elements * section->element_size - item->true_lower_bound -
                        item->true_extent;
}

static NOINLINE void *describe_if_needed(struct fortran_call *call,
                                         const struct gfortran_descriptor *array, int use,
                                         MPI_Count *count, MPI_Datatype *type, const char *name)
{
    if ((use & SECTION_READ_LATER) && is_copy(array))
        return section_staged(call, array, use);
    struct array_section section;
    section_read(call, array, &section);
    if (section.contiguous || call->error || *count <= 0)
        return buffer_f2c(array->base);
    struct datatype *item = (struct datatype *)handle_find(OBJECT_DATATYPE, (uintptr_t)*type);
    if (!item || !item->committed)
        return array->base; /* for the C function to refuse */
    if (!fits(item, *count, &section)) {
        call->error = fail(WEFT_ERR_COUNT,
                           "%s is an array section of %" PRId64 " elements, too small for a count "
                           "of %" PRId64 " with this datatype",
                           name, section.elements, *count);
        return NULL;
    }
    if (!tiles_elements(item, &section))
        return use & SECTION_RETAINED ? section_contiguous(call, array, name)
                                      : section_staged(call, array, use);

    struct datatype **described = &call->section_types[call->section_types[0] != NULL];
    assert(!*described);
    section.counts[0] = section.element_size / item->extent;
    section.strides[0] = item->extent;
    global_lock();
    call->error = describe(&section, item, *count, described);
    global_unlock();
    *count = 1;
    *type = (MPI_Datatype)handle_out(OBJECT_DATATYPE, *described);
    return array->base;
}

void *section_typed(struct fortran_call *call, const struct gfortran_descriptor *array, int use,
                    MPI_Count *count, MPI_Datatype *type, const char *name)
{
    return LIKELY(section_is_plain(array, use))
               ? buffer_f2c(array->base)
               : describe_if_needed(call, array, use, count, type, name);
}

static struct section_staging *stagings_of(struct request *request)
{
    return CONTAINER_OF(request->class, struct section_staging, class);
}

static int start_staged(struct request *request)
{
    for (struct section_staging *staging = stagings_of(request); staging; staging = staging->next)
        stage(staging);
    return stagings_of(request)->inner->start(request);
}

static void report_staged(struct request *request)
{
    struct section_staging *stagings = stagings_of(request);
    if (stagings->inner->report)
        stagings->inner->report(request);
    write_back(stagings);
}

/* A request that the program freed is never reported. */
static void release_staged(struct request *request)
{
    struct section_staging *stagings = stagings_of(request);
    write_back(stagings);
    request->class = stagings->inner;
    if (request->class->release)
        request->class->release(request);
    free_stagings(stagings);
}

static void attach_to_request(struct section_staging *stagings, struct request *request)
{
    assert(request->class->release != release_staged);
    stagings->inner = request->class;
    stagings->class = *request->class;
    stagings->class.report = report_staged;
    stagings->class.release = release_staged;
    if (request->class->start) {
        stagings->class.start = start_staged;
        for (struct section_staging *staging = stagings; staging; staging = staging->next)
            staging->needs_write_back = false;
    }
    request->class = &stagings->class;
}

NOINLINE void sections_end(struct fortran_call *call, MPI_Request request)
{
    global_lock();
    for (size_t i = 0; i < COUNT_OF(call->section_types); i++)
        if (call->section_types[i])
            weft_type_free(&call->section_types[i]);
    struct object *pending = handle_find(OBJECT_REQUEST, (uintptr_t)request);
    if (pending && call->stagings)
        attach_to_request(call->stagings, (struct request *)pending);
    global_unlock();
    if (!pending) {
        write_back(call->stagings);
        free_stagings(call->stagings);
    }
}
