#include "objects/info.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char blanks[] = " \t\r\n";

struct info environment_info;

__attribute__((constructor)) static void predefine_environment_info(void)
{
    object_predefine(OBJECT_INFO, &environment_info.object, WEFT_INFO_ENV);
}

int info_create(struct info **info)
{
    struct info *made = calloc(1, sizeof *made);
    if (!made)
        return fail_no_memory("an info object");
    int error = object_register(OBJECT_INFO, &made->object);
    if (error)
        free(made);
    else
        *info = made;
    return error;
}

void info_clear(struct info *info)
{
    for (int i = 0; i < info->count; i++)
        free(info->pairs[i].key);
    free(info->pairs);
    *info = (struct info){.object = info->object};
}

void info_destroy(struct info *info)
{
    info_clear(info);
    object_unregister(OBJECT_INFO, &info->object);
    free(info);
}

int info_finish(struct info **info, int error)
{
    if (error) {
        info_destroy(*info);
        *info = NULL;
    }
    return error;
}

static struct info_pair *find(const struct info *info, const char *key)
{
    for (int i = 0; info && i < info->count; i++)
        if (strcmp(info->pairs[i].key, key) == 0)
            return &info->pairs[i];
    return NULL;
}

static int make_pair(const char *key, const char *value, struct info_pair *pair)
{
    size_t key_size = strlen(key) + 1, value_size = strlen(value) + 1;
    char *text = malloc(key_size + value_size);
    if (!text)
        return fail_no_memory("an info value");
    pair->key = memcpy(text, key, key_size);
    pair->value = memcpy(text + key_size, value, value_size);
    return 0;
}

static int append(struct info *info, const char *key, const char *value)
{
    if (info->count == info->capacity) {
        int capacity = MAX(2 * info->capacity, 8);
        struct info_pair *pairs = reallocarray(info->pairs, capacity, sizeof *pairs);
        if (!pairs)
            return fail_no_memory("an info value");
        info->pairs = pairs;
        info->capacity = capacity;
    }
    TRY(make_pair(key, value, &info->pairs[info->count]));
    info->count++;
    return 0;
}

int info_duplicate(const struct info *info, struct info **copy)
{
    TRY(info_create(copy));
    int error = 0;
    for (int i = 0; info && i < info->count && !error; i++)
        error = append(*copy, info->pairs[i].key, info->pairs[i].value);
    return info_finish(copy, error);
}

int info_set(struct info *info, const char *key, const char *value)
{
    struct info_pair *pair = find(info, key);
    if (!pair)
        return append(info, key, value);
    char *old = pair->key;
    TRY(make_pair(key, value, pair));
    free(old);
    return 0;
}

int info_set_number(struct info *info, const char *key, int64_t value)
{
    char text[sizeof "-9223372036854775808"];
    snprintf(text, sizeof text, "%" PRId64, value);
    return info_set(info, key, text);
}

int info_set_flag(struct info *info, const char *key, bool value)
{
    return info_set(info, key, value ? "true" : "false");
}

int info_delete(struct info *info, const char *key)
{
    struct info_pair *pair = find(info, key);
    if (!pair)
        return fail(WEFT_ERR_INFO_NOKEY, "the info object has no key \"%s\"", key);
    free(pair->key);
    info->count--;
    memmove(pair, pair + 1, (info->pairs + info->count - pair) * sizeof *pair);
    return 0;
}

const char *info_get(const struct info *info, const char *key)
{
    const struct info_pair *pair = find(info, key);
    return pair ? pair->value : NULL;
}

static bool is_blank(const char *text)
{
    return text[strspn(text, blanks)] == '\0';
}

bool info_is(const struct info *info, const char *key, const char *word)
{
    const char *value = info_get(info, key);
    if (!value)
        return false;
    value += strspn(value, blanks);
    return strncasecmp(value, word, strlen(word)) == 0 && is_blank(value + strlen(word));
}

bool info_get_flag(const struct info *info, const char *key, bool otherwise)
{
    return otherwise ? !info_is(info, key, "false") : info_is(info, key, "true");
}

int64_t info_get_number(const struct info *info, const char *key, int64_t otherwise)
{
    const char *value = info_get(info, key);
    if (!value)
        return otherwise;
    char *end;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    return end > value && errno == 0 && is_blank(end) ? number : otherwise;
}
