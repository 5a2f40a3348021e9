#include "dpm/job_key.h"

#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "dpm/x25519.h"

#include <string.h>

_Static_assert(sizeof(struct job_public_key) == X25519_SIZE, "a public key is a point");

static int multiply_by_private_key(struct job_public_key *product,
                                   const struct job_public_key *point)
{
    static const char first[] = "key for other jobs, 1", second[] = "key for other jobs, 2";
    struct mac halves[] = {mac_compute(&this_job.secret, first, sizeof first),
                           mac_compute(&this_job.secret, second, sizeof second)};
    return x25519(product->bytes, (const uint8_t *)halves, point->bytes);
}

int job_key_public(struct job_public_key *key)
{
    static const struct job_public_key base_point = {{9}};
    static struct job_public_key own;
    static bool made;
    if (!made)
        TRY(multiply_by_private_key(&own, &base_point));
    made = true;
    *key = own;
    return 0;
}

/* As RFC 7748 advises, the secret derives from the product and from both public keys. */
int job_key_agree(const struct job_public_key *other, struct secret *shared)
{
    struct job_public_key own;
    TRY(job_key_public(&own));
    bool own_first = memcmp(&own, other, sizeof own) < 0;
    struct job_public_key text[3] = {[1] = own_first ? own : *other, own_first ? *other : own};
    TRY(multiply_by_private_key(&text[0], other));
    struct secret key;
    memcpy(key.bytes, text[0].bytes, SECRET_SIZE);
    memcpy(shared->bytes, mac_compute(&key, text, sizeof text).bytes, SECRET_SIZE);
    return 0;
}
