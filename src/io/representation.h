/* Data representations: how the basic types look in a file. */
#pragma once

#include "base/callback.h"
#include "datatype/datatype.h"

struct representation {
    char name[WEFT_MAX_DATAREP_STRING];
    enum { REPRESENTATION_NATIVE, REPRESENTATION_EXTERNAL32, REPRESENTATION_REGISTERED } kind;
    struct conversion_callback read, write;
    struct extent_callback extent;
    void *extra_state;
    struct representation *next;
};

extern const struct representation native_representation;

int representation_find(const char *name, const struct representation **representation);

/* Gives a reference to the type that lays out `type`'s data in a file. */
int representation_type(const struct representation *representation, struct datatype *type,
                        struct datatype **in_file);

/* The bytes that `count` elements take in a file. */
int representation_size(const struct representation *representation, struct datatype *type,
                        int64_t count, int64_t *size);

/* Whether data that is written, or else read, needs the two functions below. */
bool representation_converts(const struct representation *representation, bool writing);

/* Fills as many bytes as representation_size gives. */
int representation_encode(const struct representation *representation, const void *buffer,
                          int64_t count, struct datatype *type, void *encoded);

/* Converts the basic elements that lie wholly within `size` bytes, and gives their packed size. */
int representation_decode(const struct representation *representation, void *buffer, int64_t count,
                          struct datatype *type, void *encoded, int64_t size, int64_t *decoded);
