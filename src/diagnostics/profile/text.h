/* Names and numbers as the page and the trace show them. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Both write any bytes as plain text: for an element or a quoted attribute, and for the inside of a
 * string. What is not printable UTF-8 becomes U+FFFD. */
void write_html(FILE *out, const char *text);
void write_json(FILE *out, const char *text);

/* Returned by value, so that `.text` can be an argument of a call. */
struct number_text {
    char text[32];
};

struct number_text as_integer(int64_t integer);            /* "12500" */
struct number_text as_decimal(double value, int decimals); /* "12.50" */
struct number_text as_time(int64_t nanoseconds);           /* "1.25 ms" */
struct number_text as_bytes(int64_t bytes);                /* "64 KiB" */
struct number_text as_count(int64_t count);                /* "12,500" */
struct number_text as_percent(double share);               /* "37%" */
