#include "base/text_file.h"

#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char byte_order_mark[] = "\xef\xbb\xbf";
static const char no_break_space[] = "\xc2\xa0";

static bool is_space(char letter)
{
    return letter == ' ' || letter == '\t';
}

char *text_trim(char *text)
{
    while (is_space(*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && is_space(text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

static void blank_out(char *text, const char *invisible)
{
    while ((text = strstr(text, invisible)))
        memset(text, ' ', strlen(invisible));
}

/* A # inside a word, as in a path, starts no comment. */
static void cut_comment(char *line)
{
    for (char *mark = line; (mark = strchr(mark, '#')); mark++) {
        if (mark == line || is_space(mark[-1])) {
            *mark = '\0';
            return;
        }
    }
}

static int handle_lines(char *text, const char *path, text_line_handler *handler, void *context)
{
    blank_out(text, byte_order_mark);
    blank_out(text, no_break_space);
    for (int number = 1; *text; number++) {
        char *line = text;
        char *end = line + strcspn(line, "\r\n");
        text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        cut_comment(line);
        line = text_trim(line);
        if (*line) {
            char place[PATH_MAX + 16];
            snprintf(place, sizeof place, "%s:%d", path, number);
            TRY(handler(line, place, context));
        }
    }
    return 0;
}

static int fail_to_read(const char *path, const char *what)
{
    return fail(WEFT_ERR_OTHER, "cannot read the %s %s: %s; check its name and permissions", what,
                path, strerror(errno));
}

/* `text` has room for `limit` + 1 bytes. */
static int read_whole(const char *path, const char *what, size_t limit, char *text)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_to_read(path, what);
    size_t size = fread(text, 1, limit + 1, file);
    int error = ferror(file) ? fail_to_read(path, what) : 0;
    fclose(file);
    TRY(error);
    if (size > limit)
        return fail(WEFT_ERR_OTHER, "the %s %s is over the limit of %zu bytes; check its name",
                    what, path, limit);
    if (memchr(text, '\0', size))
        return fail(WEFT_ERR_OTHER, "the %s %s is UTF-16 or binary; save it as UTF-8 text", what,
                    path);
    text[size] = '\0';
    return 0;
}

int text_file_read(const char *path, const char *what, size_t limit, text_line_handler *handler,
                   void *context)
{
    char *text = malloc(limit + 1);
    if (!text)
        return fail_no_memory("a file's text");
    int error = read_whole(path, what, limit, text);
    if (!error)
        error = handle_lines(text, path, handler, context);
    free(text);
    return error;
}
