#include "diagnostics/profile/template.h"

#include "diagnostics/profile/text.h"

#include <assert.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *find_part(const char *template, const char *part)
{
    char marker[64];
    int length = snprintf(marker, sizeof marker, "<!-- %s -->\n", part);
    const char *found = strstr(template, marker);
    assert(found);
    return found + length;
}

static const char *find_value(const char *field, size_t length, va_list pairs)
{
    const char *name, *value = NULL;
    while (!value && (name = va_arg(pairs, const char *))) {
        const char *given = va_arg(pairs, const char *);
        if (strlen(name) == length && memcmp(name, field, length) == 0)
            value = given;
    }
    assert(value);
    return value;
}

void template_write(FILE *out, const char *template, const char *part, ...)
{
    const char *next = find_part(template, part);
    while (*next && !starts_with(next, "<!--")) {
        if (starts_with(next, "\\\n")) {
            next += strlen("\\\n");
        } else if (starts_with(next, "{{")) {
            const char *field = next + strlen("{{");
            size_t length = strcspn(field, "}");
            va_list pairs;
            va_start(pairs, part);
            write_html(out, find_value(field, length, pairs));
            va_end(pairs);
            next = field + length + strlen("}}");
        } else {
            fputc(*next++, out);
        }
    }
}
