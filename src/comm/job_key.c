#include "comm/job_key.h"

#include "boot/boot.h"
#include "boot/library.h"

#include <dlfcn.h>
#include <string.h>

enum { KEY_SIZE = sizeof(struct public_key) };

static struct {
    int (*init)(void);
    int (*multiply_base)(uint8_t *product, const uint8_t *scalar);
    int (*multiply)(uint8_t *product, const uint8_t *scalar, const uint8_t *point);
    int (*hash)(uint8_t *out, size_t out_size, const uint8_t *in, unsigned long long in_size,
                const uint8_t *key, size_t key_size);
} sodium;

static uint8_t private_key[KEY_SIZE];
static struct public_key own_key;

static int make_keys(void)
{
    static const struct library_symbol symbols[] = {
        {"sodium_init", &sodium.init},
        {"crypto_scalarmult_curve25519_base", &sodium.multiply_base},
        {"crypto_scalarmult_curve25519", &sodium.multiply},
        {"crypto_generichash_blake2b", &sodium.hash}};
    static const uint8_t purpose[] = "key for other jobs";
    static bool made;
    if (made)
        return 0;
    if (!library_load("libsodium.so.26", symbols, COUNT_OF(symbols)) &&
        !library_load("libsodium.so.23", symbols, COUNT_OF(symbols)))
        return fail(WEFT_ERR_OTHER,
                    "jobs need libsodium to connect (%.200s); install it, or add its folder to "
                    "LD_LIBRARY_PATH",
                    dlerror());
    made = sodium.init() >= 0 &&
           sodium.hash(private_key, KEY_SIZE, purpose, sizeof purpose, boot_job.secret.bytes,
                       SECRET_SIZE) == 0 &&
           sodium.multiply_base(own_key.bytes, private_key) == 0;
    return made ? 0 : fail(WEFT_ERR_OTHER, "libsodium cannot make a key; check its installation");
}

int job_key_public(struct public_key *key)
{
    TRY(make_keys());
    *key = own_key;
    return 0;
}

/* As libsodium advises, the secret is a hash of the product and of both public keys. */
int job_key_agree(const struct public_key *other, struct secret *shared)
{
    TRY(make_keys());
    bool own_first = memcmp(&own_key, other, KEY_SIZE) < 0;
    struct public_key text[3] = {[1] = own_first ? own_key : *other, own_first ? *other : own_key};
    if (sodium.multiply(text[0].bytes, private_key, other->bytes) != 0 ||
        sodium.hash(shared->bytes, SECRET_SIZE, (uint8_t *)text, sizeof text, NULL, 0) != 0)
        return fail(WEFT_ERR_OTHER, "the other job's key is damaged; check that both jobs use the "
                                    "same version of Weft");
    return 0;
}
