/* Attributes that the program caches on communicators, datatypes and windows. Such an object keeps
 * a list, which starts as NULL and must not move. Functions that run callbacks let go of the global
 * lock meanwhile. */
#pragma once

#include "base/callback.h"
#include "base/error.h"

struct attribute;

/* An object and its list. */
struct attribute_holder {
    enum object_kind kind;
    struct object *object;
    struct attribute **list;
};

/* For a record with members called `object` and `attributes`. */
#define ATTRIBUTES_OF(kind, record)                                                                \
    ((struct attribute_holder){kind, &(record)->object, &(record)->attributes})

int keyval_create(enum object_kind kind, struct copy_callback on_copy,
                  struct delete_callback on_delete, void *extra_state, int *key);

/* The key lives on until its last attribute is deleted. */
int keyval_free(enum object_kind kind, int *key);

/* These three refuse predefined keys, whose values the object's own code has to supply. */
int attribute_set(struct attribute_holder holder, int key, struct attribute_value value);
int attribute_get(struct attribute_holder holder, int key, struct attribute_value **value,
                  bool *found);
int attribute_delete(struct attribute_holder holder, int key);

/* Runs the copy callbacks, oldest first. After an error `copies` has those made so far. */
int attributes_copy(struct attribute_holder holder, struct attribute **copies);

/* Runs the delete callbacks, newest first, and stops at one that fails, whose attribute stays. */
int attributes_delete(struct attribute_holder holder);

/* As attributes_delete, for an object that must go: deletes all, and returns the first error. */
int attributes_discard(struct attribute_holder holder);
