/* Info objects: pairs of strings, in the order in which their keys were first set. The functions
 * that only read take NULL as an object with no pairs. */
#pragma once

#include "base/error.h"
#include "base/object.h"

struct info {
    struct object object;
    int count;
    struct info_slot *slots; /* in the keys' order, from index 1 */
    int last_slot, capacity;
};

/* MPI_INFO_ENV. */
extern struct info environment_info;

int info_create(struct info **info);
int info_duplicate(const struct info *info, struct info **copy);
void info_clear(struct info *info);
void info_destroy(struct info *info);

/* Ends the creation of an object: destroys it, and sets it to NULL, if there was an error. Returns
 * the error. */
int info_finish(struct info **info, int error);

int info_set(struct info *info, const char *key, const char *value);
int info_set_number(struct info *info, const char *key, int64_t value);
int info_set_flag(struct info *info, const char *key, bool value);
int info_delete(struct info *info, const char *key);

/* `n` counts from 0, and is less than `count`. */
const char *info_nth_key(const struct info *info, int n);

/* NULL if the key is not set. */
const char *info_get(const struct info *info, const char *key);

/* Whether the key's value is this word, in any letter case and between any blanks. */
bool info_is(const struct info *info, const char *key, const char *word);

/* Hints may be ignored, so these give `otherwise` for a value that they cannot read, too. */
bool info_get_flag(const struct info *info, const char *key, bool otherwise);
int64_t info_get_number(const struct info *info, const char *key, int64_t otherwise);
