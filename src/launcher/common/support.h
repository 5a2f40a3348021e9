/* Memory and text for the launcher. It cannot serve a job without memory, so these end the program
 * with a message when there is none; the ranks' tethers then end the job. */
#pragma once

#include "base/compiler.h"

enum { STATUS_USAGE = 2, STATUS_TIMEOUT = 124, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };
enum { STATUS_SIGNAL_BASE = 128 };

/* Says why, and exits with STATUS_USAGE or with EXIT_FAILURE. */
_Noreturn PRINTF_LIKE(1, 2) void refuse(const char *format, ...);
_Noreturn PRINTF_LIKE(1, 2) void die(const char *format, ...);

/* Refuses with the sentence of an error from fail(), unless it is 0. */
void refuse_on(int error);

/* Zeroed. */
void *allocate(size_t count, size_t size);
void *resize(void *items, size_t count, size_t size);

PRINTF_LIKE(1, 2) char *text_format(const char *format, ...);
bool text_starts_with(const char *text, const char *prefix);

/* False unless the whole text is a decimal number within the bounds. */
bool text_to_number(const char *text, int lowest, int highest, int *number);

/* A list that owns its strings. Once it has any, `items` ends with NULL. */
struct strings {
    char **items;
    int count;
};

void strings_add(struct strings *list, const char *text);

/* Adds the pieces between any of the separators, except empty ones. */
void strings_add_split(struct strings *list, const char *text, const char *separators);

/* For lists of NAME=value: the position of a name (or of a setting's name) or -1, and replacing or
 * adding a setting. */
int strings_find_variable(const struct strings *list, const char *name);
void strings_set_variable(struct strings *list, const char *setting);

void strings_remove(struct strings *list, int position);
void strings_clear(struct strings *list);

/* A queue of bytes. */
struct buffer {
    char *memory;
    size_t start, size, capacity;
};

static inline char *buffer_front(const struct buffer *buffer)
{
    return buffer->memory + buffer->start;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);

/* The bytes stay where they are until the next append. */
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_clear(struct buffer *buffer);

enum read_result { READ_SOME, READ_NOTHING, READ_END };

/* Appends what one read gives. An error counts as the end, and leaves errno set. */
enum read_result buffer_read(struct buffer *buffer, int descriptor);
