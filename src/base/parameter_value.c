#include "base/parameter_value.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { BITS_PER_UNIT = 10, NUMBER_TEXT_SIZE = 24 };

static const char size_units[] = "KMG";

/* The position of `word` in "a|b|c", or -1. */
static int64_t position_in(const char *choices, const char *word)
{
    for (int64_t position = 0;; position++) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && strncasecmp(choices, word, length) == 0)
            return position;
        if (choices[length] == '\0')
            return -1;
        choices += length + 1;
    }
}

/* The bytes in a unit such as "", "k", "MB" or "GiB", or 0 if it is none. */
static int64_t unit_size(const char *unit)
{
    unit += strspn(unit, " \t");
    if (position_in("|B", unit) >= 0)
        return 1;
    for (int i = 0; size_units[i]; i++)
        if (strncasecmp(unit, &size_units[i], 1) == 0 && position_in("|B|iB", unit + 1) >= 0)
            return INT64_C(1) << (BITS_PER_UNIT * (i + 1));
    return 0;
}

static bool parse_number(const struct parameter *parameter, const char *text, int64_t *value)
{
    char *rest;
    errno = 0;
    int64_t number = strtoll(text, &rest, 10);
    if (errno || rest == text)
        return false;
    int64_t unit = parameter->type == PARAMETER_SIZE ? unit_size(rest) : *rest == '\0';
    return unit != 0 && !__builtin_mul_overflow(number, unit, value) &&
           *value >= parameter->lowest && *value <= parameter->highest;
}

bool parameter_parse(const struct parameter *parameter, const char *text, int64_t *value)
{
    switch (parameter->type) {
    case PARAMETER_FLAG:
        *value = position_in("off|on|0|1|no|yes|false|true", text) % 2;
        return *value >= 0;
    case PARAMETER_CHOICE:
        *value = position_in(parameter->choices, text);
        return *value >= 0;
    case PARAMETER_TEXT:
        *value = 0;
        return true;
    default:
        return parse_number(parameter, text, value);
    }
}

/* Writes a size with the largest unit that keeps it whole. */
static void write_bound(int64_t bound, bool is_size, char text[NUMBER_TEXT_SIZE])
{
    char unit[2] = "";
    for (int i = 0; is_size && size_units[i] && bound != 0 && bound % KIB == 0; i++) {
        bound /= KIB;
        unit[0] = size_units[i];
    }
    snprintf(text, NUMBER_TEXT_SIZE, "%" PRId64 "%s", bound, unit);
}

static void write_range(const struct parameter *parameter, char allowed[PARAMETER_ALLOWED_SIZE])
{
    bool is_size = parameter->type == PARAMETER_SIZE;
    char lowest[NUMBER_TEXT_SIZE], highest[NUMBER_TEXT_SIZE];
    write_bound(parameter->lowest, is_size, lowest);
    write_bound(parameter->highest, is_size, highest);
    bool is_open = parameter->highest == INT64_MAX;
    snprintf(allowed, PARAMETER_ALLOWED_SIZE, "%s from %s %s%s",
             is_size ? "a size" : "a whole number", lowest, is_open ? "up" : "to ",
             is_open ? "" : highest);
}

void parameter_allowed(const struct parameter *parameter, char allowed[PARAMETER_ALLOWED_SIZE])
{
    switch (parameter->type) {
    case PARAMETER_FLAG:
        snprintf(allowed, PARAMETER_ALLOWED_SIZE, "on or off");
        break;
    case PARAMETER_CHOICE:
        snprintf(allowed, PARAMETER_ALLOWED_SIZE, "one of %s", parameter->choices);
        break;
    case PARAMETER_TEXT:
        snprintf(allowed, PARAMETER_ALLOWED_SIZE, "text");
        break;
    default:
        write_range(parameter, allowed);
    }
}
