/* Serialises a datatype, so that another process can rebuild it. The bytes hold the contents of
 * the type and of each constituent, once, so their size follows the constructors' arguments. */
#pragma once

#include "datatype/datatype.h"

/* The caller frees `*bytes`. `*size` is a multiple of 8. */
int datatype_serialise(struct datatype *type, void **bytes, int64_t *size);

/* Gives a reference to a committed type. The bytes may be unaligned and are not trusted: they
 * pass the constructors' checks, so the type's data always lies within its true bounds. */
int datatype_deserialise(const void *bytes, int64_t size, struct datatype **type);
