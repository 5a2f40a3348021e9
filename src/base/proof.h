/* Proving knowledge of a secret without showing it: SipHash-2-4 with a 128-bit result. */
#pragma once

#include "base/compiler.h"

enum { SECRET_SIZE = 16, PROOF_SIZE = 16 };

struct secret {
    uint8_t bytes[SECRET_SIZE];
};

struct proof {
    uint8_t bytes[PROOF_SIZE];
};

/* Fills a secret, a nonce or an id from the kernel's generator. At most 256 bytes. */
int random_fill(void *bytes, size_t size);

struct proof proof_make(const struct secret *secret, const void *text, size_t size);

/* Takes the same time wherever the proofs differ. */
bool proof_equal(const struct proof *a, const struct proof *b);
