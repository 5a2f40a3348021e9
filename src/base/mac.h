/* Secrets and message authentication codes (MACs): SipHash-2-4 with a 128-bit result. */
#pragma once

#include "base/compiler.h"

enum { SECRET_SIZE = 16, MAC_SIZE = 16 };

struct secret {
    uint8_t bytes[SECRET_SIZE];
};

struct mac {
    uint8_t bytes[MAC_SIZE];
};

/* Fills a secret, a nonce or an id from the kernel's generator. At most 256 bytes. */
int random_fill(void *bytes, size_t size);

struct mac mac_compute(const struct secret *secret, const void *text, size_t size);

/* Takes the same time wherever the MACs differ. */
bool mac_equal(const struct mac *a, const struct mac *b);
