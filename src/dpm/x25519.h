/* X25519 (RFC 7748), from a library that the system has. The first call loads it. */
#pragma once

#include "base/compiler.h"

enum { X25519_SIZE = 32 };

/* Refuses a point that gives the same product for every scalar. */
int x25519(uint8_t product[X25519_SIZE], const uint8_t scalar[X25519_SIZE],
           const uint8_t point[X25519_SIZE]);
