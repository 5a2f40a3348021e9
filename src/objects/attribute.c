#include "objects/attribute.h"

#include "base/index_set.h"

#include <assert.h>
#include <stdlib.h>

enum { FIRST_KEY = 1024 }; /* above the predefined keys of every ABI */

struct keyval {
    int key;
    int references; /* the program's, until it frees the key, and one for each attribute */
    bool freed;
    enum object_kind kind;
    struct copy_callback on_copy;
    struct delete_callback on_delete;
    void *extra_state;
};

/* The newest is first in its list. */
struct attribute {
    struct attribute *next, *previous;
    struct attribute **list;
    struct attribute *next_in_bucket;
    struct keyval *keyval;
    struct attribute_value value;
    bool in_callback; /* its delete callback is running, and may come back to it */
};

static struct keyval **keyvals; /* by key, from FIRST_KEY on */
static int keyval_capacity;
static struct index_set used_keys;

/* All attributes, hashed by list and keyval. There is a bucket for each, or more. */
static struct attribute **buckets;
static size_t bucket_count, attribute_count;

static int take_position(int *position)
{
    *position = (int)index_set_next_free(&used_keys, 0);
    if (*position == keyval_capacity) {
        int capacity = MAX(2 * keyval_capacity, 16);
        struct keyval **grown = reallocarray(keyvals, capacity, sizeof(struct keyval *));
        if (!grown)
            return fail_no_memory("an attribute key");
        keyvals = grown;
        while (keyval_capacity < capacity)
            keyvals[keyval_capacity++] = NULL;
    }
    return index_set_add(&used_keys, *position) ? 0 : fail_no_memory("an attribute key");
}

int keyval_create(enum object_kind kind, struct copy_callback on_copy,
                  struct delete_callback on_delete, void *extra_state, int *key)
{
    struct keyval *keyval = malloc(sizeof *keyval);
    int position, error = keyval ? take_position(&position) : fail_no_memory("an attribute key");
    if (error) {
        free(keyval);
        return error;
    }
    *key = FIRST_KEY + position;
    *keyval = (struct keyval){.key = *key,
                              .references = 1,
                              .kind = kind,
                              .on_copy = on_copy,
                              .on_delete = on_delete,
                              .extra_state = extra_state};
    keyvals[position] = keyval;
    return 0;
}

static void keyval_release(struct keyval *keyval)
{
    assert(keyval->references > 0);
    if (--keyval->references > 0)
        return;
    keyvals[keyval->key - FIRST_KEY] = NULL;
    index_set_remove(&used_keys, keyval->key - FIRST_KEY);
    free(keyval);
}

static int keyval_find(enum object_kind kind, int key, struct keyval **keyval)
{
    static const char *const prefixes[OBJECT_KINDS] = {
        [OBJECT_COMM] = "Comm", [OBJECT_DATATYPE] = "Type", [OBJECT_WINDOW] = "Win"};
    bool in_table = key >= FIRST_KEY && key - FIRST_KEY < keyval_capacity;
    *keyval = in_table ? keyvals[key - FIRST_KEY] : NULL;
    if (!*keyval)
        return fail(WEFT_ERR_KEYVAL,
                    "the key is predefined, freed or not valid; use one from MPI_%s_create_keyval",
                    prefixes[kind]);
    if ((*keyval)->kind != kind)
        return fail(WEFT_ERR_KEYVAL,
                    "key %d is from MPI_%s_create_keyval; use one from MPI_%s_create_keyval", key,
                    prefixes[(*keyval)->kind], prefixes[kind]);
    return 0;
}

int keyval_free(enum object_kind kind, int *key)
{
    struct keyval *keyval;
    TRY(keyval_find(kind, *key, &keyval));
    /* Libraries free their key in its delete callback, which runs once for each object. */
    if (!keyval->freed) {
        keyval->freed = true;
        keyval_release(keyval);
    }
    *key = WEFT_KEYVAL_INVALID;
    return 0;
}

/* The link in a bucket that points to the key's attribute, or the one that ends the bucket. */
static struct attribute **bucket_link(struct attribute **list, const struct keyval *keyval)
{
    uint64_t hash = ((uintptr_t)list ^ (uint64_t)keyval->key << 32) * UINT64_C(0x9e3779b97f4a7c15);
    struct attribute **link = &buckets[hash >> __builtin_clzll(bucket_count - 1)];
    while (*link && ((*link)->list != list || (*link)->keyval != keyval))
        link = &(*link)->next_in_bucket;
    return link;
}

static struct attribute *find(struct attribute **list, const struct keyval *keyval)
{
    return !*list || (*list)->keyval == keyval ? *list : *bucket_link(list, keyval);
}

static void add_to_bucket(struct attribute *attribute)
{
    struct attribute **link = bucket_link(attribute->list, attribute->keyval);
    attribute->next_in_bucket = *link;
    *link = attribute;
}

static int add_buckets(void)
{
    size_t old_count = bucket_count, count = MAX(2 * old_count, 16);
    struct attribute **old = buckets, **grown = calloc(count, sizeof(struct attribute *));
    if (!grown)
        return fail_no_memory("an attribute");
    buckets = grown;
    bucket_count = count;
    for (size_t i = 0; i < old_count; i++)
        while (old[i]) {
            struct attribute *moved = old[i];
            old[i] = moved->next_in_bucket;
            add_to_bucket(moved);
        }
    free(old);
    return 0;
}

static void push(struct attribute **list, struct attribute *attribute)
{
    attribute->list = list;
    attribute->previous = NULL;
    attribute->next = *list;
    if (*list)
        (*list)->previous = attribute;
    *list = attribute;
    add_to_bucket(attribute);
}

static struct attribute *pop(struct attribute **list, struct attribute *attribute)
{
    struct attribute **link = bucket_link(list, attribute->keyval);
    assert(*link == attribute);
    *link = attribute->next_in_bucket;
    if (*list == attribute)
        *list = attribute->next;
    else
        attribute->previous->next = attribute->next;
    if (attribute->next)
        attribute->next->previous = attribute->previous;
    return attribute;
}

static int push_new(struct attribute **list, struct keyval *keyval, struct attribute_value value)
{
    if (attribute_count == bucket_count)
        TRY(add_buckets());
    struct attribute *attribute = malloc(sizeof *attribute);
    if (!attribute)
        return fail_no_memory("an attribute");
    *attribute = (struct attribute){.keyval = keyval, .value = value};
    keyval->references++;
    attribute_count++;
    push(list, attribute);
    return 0;
}

static void destroy(struct attribute *attribute)
{
    keyval_release(attribute->keyval);
    attribute_count--;
    free(attribute);
}

/* The attribute stays in its list, though perhaps not at the same place. */
static int run_delete_callback(struct object *object, struct attribute *attribute)
{
    const struct keyval *keyval = attribute->keyval;
    if (!keyval->on_delete.invoke || attribute->in_callback)
        return 0;
    attribute->in_callback = true;
    int error = keyval->on_delete.invoke(keyval->on_delete.function, object, keyval->key,
                                         keyval->extra_state, &attribute->value);
    attribute->in_callback = false;
    return error;
}

int attribute_set(struct attribute_holder holder, int key, struct attribute_value value)
{
    struct keyval *keyval;
    TRY(keyval_find(holder.kind, key, &keyval));
    struct attribute *attribute = find(holder.list, keyval);
    if (!attribute)
        return push_new(holder.list, keyval, value);
    TRY(run_delete_callback(holder.object, attribute));
    attribute->value = value;
    push(holder.list, pop(holder.list, attribute));
    return 0;
}

int attribute_get(struct attribute_holder holder, int key, struct attribute_value **value,
                  bool *found)
{
    struct keyval *keyval;
    TRY(keyval_find(holder.kind, key, &keyval));
    struct attribute *attribute = find(holder.list, keyval);
    *found = attribute != NULL;
    if (attribute)
        *value = &attribute->value;
    return 0;
}

static int delete_one(struct attribute_holder holder, struct attribute *attribute, bool force)
{
    int error = run_delete_callback(holder.object, attribute);
    if (!error || force)
        destroy(pop(holder.list, attribute));
    return error;
}

int attribute_delete(struct attribute_holder holder, int key)
{
    struct keyval *keyval;
    TRY(keyval_find(holder.kind, key, &keyval));
    struct attribute *attribute = find(holder.list, keyval);
    return attribute && !attribute->in_callback ? delete_one(holder, attribute, false) : 0;
}

static int delete_all(struct attribute_holder holder, bool force)
{
    int first_error = 0;
    while (*holder.list && (force || !first_error)) {
        if ((*holder.list)->in_callback)
            return fail(WEFT_ERR_OTHER, "an attribute's delete callback frees the object that "
                                        "holds the attribute; leave that to its caller");
        int error = delete_one(holder, *holder.list, force);
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

int attributes_delete(struct attribute_holder holder)
{
    return delete_all(holder, false);
}

int attributes_discard(struct attribute_holder holder)
{
    return delete_all(holder, true);
}

int attributes_copy(struct attribute_holder holder, struct attribute **copies)
{
    /* Callbacks may change the list, so go by a reversed copy of it. */
    struct attribute *planned = NULL;
    int error = 0;
    for (struct attribute *old = *holder.list; old && !error; old = old->next)
        if (old->keyval->on_copy.invoke)
            error = push_new(&planned, old->keyval, old->value);
    while (planned) {
        struct attribute *copy = pop(&planned, planned);
        const struct keyval *keyval = copy->keyval;
        struct attribute *old = error ? NULL : find(holder.list, keyval);
        bool copied = false;
        if (old)
            error = keyval->on_copy.invoke(keyval->on_copy.function, holder.object, keyval->key,
                                           keyval->extra_state, &old->value, &copy->value, &copied);
        if (copied && !error)
            push(copies, copy);
        else
            destroy(copy);
    }
    return error;
}
