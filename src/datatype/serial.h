/* A type as bytes that another process can rebuild it from. They hold the recipes of the type and
 * of each constituent, once, so their size follows the constructors' arguments. */
#pragma once

#include "datatype/datatype.h"

/* The caller frees `*bytes`. `*size` is a multiple of 8. */
int datatype_serialise(struct datatype *type, void **bytes, int64_t *size);

/* Gives a reference to a committed type. The bytes need neither alignment nor trust: they pass the
 * constructors' checks, so whatever they hold, the type's bounds are true of its data. */
int datatype_deserialise(const void *bytes, int64_t size, struct datatype **type);
