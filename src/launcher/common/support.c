#include "launcher/common/support.h"

#include "base/log.h"
#include "commands/common/command.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Noreturn void leave(int status, const char *format, va_list values)
{
    char text[2048];
    vsnprintf(text, sizeof text, format, values);
    log_line("%s", text);
    _exit(status);
}

void refuse(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    leave(STATUS_USAGE, format, values);
}

void die(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    leave(EXIT_FAILURE, format, values);
}

void refuse_on(int error)
{
    if (command_status(error))
        _exit(STATUS_USAGE);
}

static void *checked(void *memory)
{
    if (!memory)
        die("out of memory; free some, or run fewer ranks on this host");
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), size));
}

void *resize(void *items, size_t count, size_t size)
{
    return checked(reallocarray(items, MAX(count, 1), size));
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    return checked(length < 0 ? NULL : text);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_to_number(const char *text, int lowest, int highest, int *number)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || value < lowest || value > highest)
        return false;
    *number = (int)value;
    return true;
}

static void add_piece(struct strings *list, const char *text, size_t length)
{
    if ((list->count & (list->count - 1)) == 0)
        list->items = resize(list->items, 2 * (size_t)list->count + 2, sizeof *list->items);
    list->items[list->count++] = checked(strndup(text, length));
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    add_piece(list, text, strlen(text));
}

void strings_add_split(struct strings *list, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        add_piece(list, text, length);
        text += length;
    }
}

int strings_find_variable(const struct strings *list, const char *name)
{
    size_t length = strcspn(name, "=");
    for (int i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, length) == 0 && list->items[i][length] == '=')
            return i;
    return -1;
}

void strings_set_variable(struct strings *list, const char *setting)
{
    int position = strings_find_variable(list, setting);
    if (position < 0) {
        strings_add(list, setting);
    } else {
        free(list->items[position]);
        list->items[position] = checked(strdup(setting));
    }
}

void strings_remove(struct strings *list, int position)
{
    free(list->items[position]);
    memmove(list->items + position, list->items + position + 1,
            (list->count-- - position) * sizeof *list->items);
}

void strings_clear(struct strings *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (buffer->start + buffer->size + size > buffer->capacity) {
        if (buffer->size > 0)
            memmove(buffer->memory, buffer_front(buffer), buffer->size);
        buffer->start = 0;
        /* Half stays free, so that moving costs a constant for each byte. */
        buffer->capacity = MAX(buffer->capacity, 2 * (buffer->size + size));
        buffer->memory = resize(buffer->memory, buffer->capacity, 1);
    }
    memcpy(buffer_front(buffer) + buffer->size, bytes, size);
    buffer->size += size;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    buffer->start = buffer->size > 0 ? buffer->start + size : 0;
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

enum read_result buffer_read(struct buffer *buffer, int descriptor)
{
    static char bytes[64 * KIB];
    errno = 0;
    ssize_t got = read(descriptor, bytes, sizeof bytes);
    if (got <= 0)
        return errno == EAGAIN || errno == EINTR ? READ_NOTHING : READ_END;
    buffer_append(buffer, bytes, got);
    return READ_SOME;
}
