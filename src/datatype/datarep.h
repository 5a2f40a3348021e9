/* Data representations other than the native one. In external32, numbers are big-endian and of
 * fixed sizes: a long has 4 bytes, a wchar_t 2, and a long double is IEEE's quad. */
#pragma once

#include "datatype/datatype.h"

/* Writes count * type->external_size bytes. Refuses a value that does not fit its size. */
int external32_pack(const struct datatype *type, const void *buffer, int64_t count, void *external);

/* Reads as many basic elements of `count` as lie wholly within `size` bytes, and returns their
 * packed size in the machine's representation. */
int64_t external32_unpack(const struct datatype *type, void *buffer, int64_t count,
                          const void *external, int64_t size);

/* The size of a basic type in some representation. */
typedef int basic_size_function(void *context, struct datatype *basic, int64_t *size);

/* Makes the type that the same constructors give if basic types have those sizes and need no
 * alignment. So displacements in elements scale, and displacements in bytes stay. */
int datatype_rescale(struct datatype *type, basic_size_function *size_of, void *context,
                     struct datatype **scaled);
