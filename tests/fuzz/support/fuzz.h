/* What a fuzz target defines, and what it may use. The same target runs under libFuzzer
 * (libfuzzer.c) and under a plain driver that needs no special build (driver.c). */
#pragma once

#include "base/compiler.h"

#include <stdlib.h>

#define _Exit(status) abort() /* so that libFuzzer keeps the input that fails a check */
#include "check.h"

enum { FUZZ_INPUT_LIMIT = 16 * KIB };

/* Runs once. Prepares the target, and gives fuzz_seed some sound inputs. These are made with Weft's
 * own structures and encoders, so that they follow when a format changes. */
void fuzz_start(void);

/* Takes any bytes, and says whether the parser accepted them, as it must each seed. */
bool fuzz_one(const uint8_t *bytes, size_t size);

void fuzz_seed(const void *bytes, size_t size);

static inline void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

/* An input that is being put together. */
struct draft {
    size_t size;
    uint8_t bytes[FUZZ_INPUT_LIMIT];
};

void draft_add(struct draft *draft, const void *bytes, size_t size);

/* Makes the draft a seed, and empties it. */
void draft_finish(struct draft *draft);

/* A copy with a final zero, to be freed. */
char *fuzz_text(const uint8_t *bytes, size_t size);

/* The path of a file that holds the bytes until the next call. */
const char *fuzz_file(const void *bytes, size_t size);

/* A socket that gives the bytes and then its end, and takes a few writes. It is good until the next
 * call, and the caller closes it. */
int fuzz_socket(const uint8_t *bytes, size_t size);

/* Runs code that may rightly end the process with _exit, and gives false if it tried. */
bool fuzz_without_exit(bool (*code)(void));
