/* Nearly every host has Nettle, for GnuTLS. All have OpenSSL, but it comes second: once the
 * system's is loaded, a program cannot load a newer one of its own, as conda's Python does. */
#include "dpm/x25519.h"

#include "base/dynamic_library.h"
#include "base/error.h"

#include <dlfcn.h>
#include <string.h>

enum { NID_X25519 = 1034 };

static void (*nettle_multiply)(uint8_t *product, const uint8_t *scalar, const uint8_t *point);

static struct {
    void *(*new_private_key)(int type, void *engine, const uint8_t *bytes, size_t size);
    void *(*new_public_key)(int type, void *engine, const uint8_t *bytes, size_t size);
    void (*free_key)(void *key);
    void *(*new_context)(void *key, void *engine);
    void (*free_context)(void *context);
    int (*derive_init)(void *context);
    int (*set_peer)(void *context, void *key);
    int (*derive)(void *context, uint8_t *bytes, size_t *size);
} openssl;

static bool load(void)
{
    static const struct library_symbol of_nettle = {"nettle_curve25519_mul", &nettle_multiply};
    static const struct library_symbol of_openssl[] = {
        {"EVP_PKEY_new_raw_private_key", &openssl.new_private_key},
        {"EVP_PKEY_new_raw_public_key", &openssl.new_public_key},
        {"EVP_PKEY_free", &openssl.free_key},
        {"EVP_PKEY_CTX_new", &openssl.new_context},
        {"EVP_PKEY_CTX_free", &openssl.free_context},
        {"EVP_PKEY_derive_init", &openssl.derive_init},
        {"EVP_PKEY_derive_set_peer", &openssl.set_peer},
        {"EVP_PKEY_derive", &openssl.derive}};
    return nettle_multiply || openssl.derive ||
           library_load_privately("libhogweed.so.6", &of_nettle, 1) ||
           library_load_privately("libhogweed.so.4", &of_nettle, 1) ||
           library_load_privately("libcrypto.so.3", of_openssl, COUNT_OF(of_openssl)) ||
           library_load_privately("libcrypto.so.1.1", of_openssl, COUNT_OF(of_openssl));
}

static bool openssl_multiply(uint8_t *product, const uint8_t *scalar, const uint8_t *point)
{
    void *own = openssl.new_private_key(NID_X25519, NULL, scalar, X25519_SIZE);
    void *other = openssl.new_public_key(NID_X25519, NULL, point, X25519_SIZE);
    void *context = own && other ? openssl.new_context(own, NULL) : NULL;
    bool done = context && openssl.derive_init(context) > 0 &&
                openssl.set_peer(context, other) > 0 &&
                openssl.derive(context, product, &(size_t){X25519_SIZE}) > 0;
    openssl.free_context(context);
    openssl.free_key(other);
    openssl.free_key(own);
    return done;
}

int x25519(uint8_t product[X25519_SIZE], const uint8_t scalar[X25519_SIZE],
           const uint8_t point[X25519_SIZE])
{
    if (!load())
        return fail(WEFT_ERR_OTHER,
                    "jobs need Nettle's libhogweed or OpenSSL's libcrypto to connect, and neither "
                    "loads (%.200s); install one",
                    dlerror());
    if (nettle_multiply)
        nettle_multiply(product, scalar, point);
    else if (!openssl_multiply(product, scalar, point))
        return fail(WEFT_ERR_OTHER, "OpenSSL cannot work out an X25519 key; install Nettle, and "
                                    "check that both jobs use the same version of Weft");
    if (memcmp(product, (uint8_t[X25519_SIZE]){0}, X25519_SIZE) == 0)
        return fail(WEFT_ERR_OTHER, "the other job's key is damaged; check that both jobs use the "
                                    "same version of Weft");
    return 0;
}
