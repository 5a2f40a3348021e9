/* Bytes as text, for environment variables and for launchers that carry only text. */
#pragma once

#include "base/compiler.h"

/* Writes 2 * size digits and a terminator. */
void hex_encode(char *text, const void *bytes, size_t size);

/* False unless the text is exactly 2 * size digits. */
bool hex_decode(void *bytes, size_t size, const char *text);
