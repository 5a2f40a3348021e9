/* MACs are SipHash-2-4 with 128 bits, by its authors' test vectors. */
#include "base/mac.h"
#include "check.h"

int main(void)
{
    static const struct mac expected[] = {
        {{0xa3, 0x81, 0x7f, 0x04, 0xba, 0x25, 0xa8, 0xe6, 0x6d, 0xf6, 0x72, 0x14, 0xc7, 0x55, 0x02,
          0x93}},
        {{0xda, 0x87, 0xc1, 0xd8, 0x6b, 0x99, 0xaf, 0x44, 0x34, 0x76, 0x59, 0x11, 0x9b, 0x22, 0xfc,
          0x45}},
    };
    struct secret secret;
    uint8_t text[40];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = secret.bytes[i % SECRET_SIZE] = (uint8_t)(i % SECRET_SIZE);
    for (size_t size = 0; size < COUNT_OF(expected); size++) {
        struct mac mac = mac_compute(&secret, text, size);
        CHECK(mac_equal(&mac, &expected[size]));
    }
    struct mac whole = mac_compute(&secret, text, sizeof text);
    for (size_t i = 0; i < sizeof text; i++) {
        text[i] ^= 1;
        struct mac changed = mac_compute(&secret, text, sizeof text);
        CHECK(!mac_equal(&changed, &whole));
        text[i] ^= 1;
    }
    return 0;
}
