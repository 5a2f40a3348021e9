/* Calls a collective in any of its forms, on buffers of ints that are laid out in several ways. */
#pragma once

#include "check.h"

#include <mpi.h>

enum { MOST_RANKS = 16, GUARD = -7, MARGIN = 8 };

static enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } form;
static bool large; /* use the _c functions */
static MPI_Request form_request;

/* The tests of GPU buffers give MPI a copy in other memory (tests/gpu/programs/placed_buffers.h).
 */
#ifndef PLACES_BUFFERS
#define placed_create(memory, size) (memory)
#define placed_update_all() (void)0
#define placed_finish(memory) (void)0
#endif

static inline void form_finish(void)
{
    if (form == PERSISTENT)
        MPI_Start(&form_request);
    if (form != BLOCKING)
        MPI_Wait(&form_request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(&form_request);
}

#define IN_FORM(blocking, nonblocking, persistent, ...)                                            \
    (placed_update_all(),                                                                          \
     (form == BLOCKING      ? blocking(__VA_ARGS__)                                                \
      : form == NONBLOCKING ? nonblocking(__VA_ARGS__, &form_request)                              \
                            : persistent(__VA_ARGS__, MPI_INFO_NULL, &form_request)),              \
     form_finish())

#define RUN(Name, name, ...)                                                                       \
    (large ? IN_FORM(MPI_##Name##_c, MPI_I##name##_c, MPI_##Name##_init_c, __VA_ARGS__)            \
           : IN_FORM(MPI_##Name, MPI_I##name, MPI_##Name##_init, __VA_ARGS__))

/* An array argument, for either width. */
struct numbers {
    int narrow[MOST_RANKS];
    MPI_Count wide[MOST_RANKS];
};

static inline void numbers_set(struct numbers *numbers, int index, int value)
{
    numbers->wide[index] = numbers->narrow[index] = value;
}

static inline const void *numbers_of(const struct numbers *numbers)
{
    return large ? (const void *)numbers->wide : numbers->narrow;
}

/* Int i lies at offset + i * stride, and one element of the type has `width` of them. */
enum { LAYOUTS = 5 };
static struct layout {
    int offset, stride, width;
    MPI_Datatype type;
} layouts[LAYOUTS] = {{.stride = 1, .width = 1},
                      {.offset = -3, .stride = 2, .width = 1},
                      {.offset = 1, .stride = -1, .width = 1},
                      {.offset = 5, .stride = 1, .width = 2},
                      {.stride = 3, .width = 2}};

static inline void layouts_create(void)
{
    layouts[0].type = MPI_INT;
    for (struct layout *layout = layouts + 1; layout < layouts + LAYOUTS; layout++) {
        int places[] = {layout->offset, layout->offset + layout->stride};
        MPI_Datatype ints;
        MPI_Type_create_indexed_block(layout->width, 1, places, MPI_INT, &ints);
        MPI_Type_create_resized(ints, -1, layout->width * layout->stride * (MPI_Aint)sizeof(int),
                                &layout->type);
        MPI_Type_commit(&layout->type);
        MPI_Type_free(&ints);
    }
}

static inline void layouts_free(void)
{
    for (int index = 1; index < LAYOUTS; index++)
        MPI_Type_free(&layouts[index].type);
}

/* Memory, and beside it what the memory should hold after the call, gaps included. */
struct buffer {
    const struct layout *layout;
    MPI_Datatype type;
    int *memory, *expected, *origin;
    int length, margin;
};

static inline struct buffer buffer_create(const struct layout *layout, int ints)
{
    struct buffer buffer = {.layout = layout, .type = layout->type};
    buffer.length = abs(layout->stride) * ints + 2 * MARGIN;
    buffer.memory = check_allocate(2 * sizeof(int) * buffer.length);
    buffer.expected = buffer.memory + buffer.length;
    buffer.margin = layout->stride > 0 ? MARGIN : buffer.length - MARGIN;
    buffer.origin = placed_create(buffer.memory, sizeof(int) * buffer.length) + buffer.margin;
    for (int index = 0; index < 2 * buffer.length; index++)
        buffer.memory[index] = GUARD;
    return buffer;
}

static inline int *layout_at(const struct layout *layout, int *origin, int index)
{
    return origin + layout->offset + index * layout->stride;
}

static inline void buffer_expect(struct buffer *buffer, int index, int value)
{
    *layout_at(buffer->layout, buffer->expected + buffer->margin, index) = value;
}

static inline void buffer_put(struct buffer *buffer, int index, int value)
{
    *layout_at(buffer->layout, buffer->memory + buffer->margin, index) = value;
    buffer_expect(buffer, index, value);
}

/* How many elements of the buffer's type hold an even number of ints. */
static inline int count_in(const struct buffer *buffer, int ints)
{
    return ints / buffer->layout->width;
}

#define BUFFER_FINISH(buffer) buffer_finish(buffer, __FILE__, __LINE__)

static inline void buffer_finish(struct buffer *buffer, const char *file, int line)
{
    placed_finish(buffer->memory);
    for (int index = 0; index < buffer->length; index++)
        if (buffer->memory[index] != buffer->expected[index])
            CHECK_FAIL_AT(file, line, "int %d of %d is %d, not %d (form %d, layout %d)", index,
                          buffer->length, buffer->memory[index], buffer->expected[index], form,
                          (int)(buffer->layout - layouts));
    free(buffer->memory);
}
