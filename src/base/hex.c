#include "base/hex.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";

void hex_encode(char *text, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size > 0; size--, byte++) {
        *text++ = digits[*byte >> 4];
        *text++ = digits[*byte & 15];
    }
    *text = '\0';
}

bool hex_decode(void *bytes, size_t size, const char *text)
{
    if (strlen(text) != 2 * size || strspn(text, digits) != 2 * size)
        return false;
    for (uint8_t *byte = bytes; size > 0; size--, text += 2)
        *byte++ = (strchr(digits, text[0]) - digits) << 4 | (strchr(digits, text[1]) - digits);
    return true;
}
