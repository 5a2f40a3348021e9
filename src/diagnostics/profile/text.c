#include "diagnostics/profile/text.h"

#include "base/compiler.h"

#include <inttypes.h>
#include <string.h>

/* The length of the printable UTF-8 character that the text begins with, or 0. */
static int character_length(const unsigned char *text)
{
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    int length = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc0 ? 2 : 0;
    uint32_t code = *text & (0x7fu >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

static void write_escaped(FILE *out, const char *text, const char *special, const char *format)
{
    while (*text) {
        int length = character_length((const unsigned char *)text);
        if (length == 0)
            fputs("\xef\xbf\xbd", out);
        else if (strchr(special, *text))
            fprintf(out, format, *text);
        else
            fwrite(text, 1, (size_t)length, out);
        text += MAX(length, 1);
    }
}

void write_html(FILE *out, const char *text)
{
    write_escaped(out, text, "<>&\"'", "&#%d;");
}

void write_json(FILE *out, const char *text)
{
    write_escaped(out, text, "\"\\", "\\%c");
}

struct number_text as_integer(int64_t integer)
{
    struct number_text number;
    snprintf(number.text, sizeof number.text, "%" PRId64, integer);
    return number;
}

struct number_text as_decimal(double value, int decimals)
{
    struct number_text number;
    snprintf(number.text, sizeof number.text, "%.*f", decimals, value);
    return number;
}

/* Three significant digits, less the zeros at the end. */
static struct number_text with_unit(double value, const char *unit)
{
    struct number_text number;
    snprintf(number.text, sizeof number.text, value < 999 ? "%.3g %s" : "%.0f %s", value, unit);
    return number;
}

struct number_text as_time(int64_t nanoseconds)
{
    static const struct {
        double length, from;
        const char *name;
    } units[] = {{3600e9, 7200e9, "h"}, {60e9, 600e9, "min"}, {1e9, 1e9, "s"},
                 {1e6, 1e6, "ms"},      {1e3, 1e3, "µs"},     {1, 0, "ns"}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && (double)nanoseconds < units[unit].from)
        unit++;
    return with_unit((double)nanoseconds / units[unit].length, units[unit].name);
}

struct number_text as_bytes(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= KIB; unit++)
        value /= KIB;
    return with_unit(value, units[unit]);
}

struct number_text as_count(int64_t count)
{
    struct number_text number = {""};
    char digits[24], *next = number.text;
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return number;
}

struct number_text as_percent(double share)
{
    struct number_text number;
    snprintf(number.text, sizeof number.text, share < 0.0095 ? "%.1f%%" : "%.0f%%", 100 * share);
    return number;
}
