#include "base/mac.h"

#include "base/error.h"

#include <string.h>
#include <unistd.h>

int random_fill(void *bytes, size_t size)
{
    if (getentropy(bytes, size) != 0)
        return fail(WEFT_ERR_OTHER, "no random numbers (%m); allow the getrandom system call");
    return 0;
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int rounds)
{
    while (rounds-- > 0) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

static void compress(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_rounds(v, 2);
    v[0] ^= word;
}

static void finalize(uint64_t v[4], uint8_t *out)
{
    sip_rounds(v, 4);
    uint64_t word = v[0] ^ v[1] ^ v[2] ^ v[3];
    memcpy(out, &word, sizeof word);
}

struct mac mac_compute(const struct secret *secret, const void *text, size_t size)
{
    uint64_t key[2];
    memcpy(key, secret->bytes, sizeof key);
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d ^ 0xee,
                     key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
    for (size_t at = 0; at <= size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)text + at, MIN(size - at, 8));
        compress(v, size - at < 8 ? word | (uint64_t)size << 56 : word);
    }
    struct mac mac;
    v[2] ^= 0xee;
    finalize(v, mac.bytes);
    v[1] ^= 0xdd;
    finalize(v, mac.bytes + 8);
    return mac;
}

bool mac_equal(const struct mac *a, const struct mac *b)
{
    uint8_t difference = 0;
    for (size_t i = 0; i < MAC_SIZE; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}
