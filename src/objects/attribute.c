#include "objects/attribute.h"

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
    struct attribute *next;
    struct keyval *keyval;
    struct attribute_value value;
    bool in_callback; /* its delete callback is running, and may come back to it */
};

static struct keyval **keyvals; /* by key, from FIRST_KEY on */
static int keyval_capacity, no_gap_below;

static int find_room(int *position)
{
    while (no_gap_below < keyval_capacity && keyvals[no_gap_below])
        no_gap_below++;
    if (no_gap_below == keyval_capacity) {
        int capacity = MAX(2 * keyval_capacity, 16);
        struct keyval **grown = reallocarray(keyvals, capacity, sizeof(struct keyval *));
        if (!grown)
            return fail_no_memory("an attribute key");
        keyvals = grown;
        while (keyval_capacity < capacity)
            keyvals[keyval_capacity++] = NULL;
    }
    *position = no_gap_below;
    return 0;
}

int keyval_create(enum object_kind kind, struct copy_callback on_copy,
                  struct delete_callback on_delete, void *extra_state, int *key)
{
    int position;
    TRY(find_room(&position));
    struct keyval *keyval = malloc(sizeof *keyval);
    if (!keyval)
        return fail_no_memory("an attribute key");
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
    no_gap_below = MIN(no_gap_below, keyval->key - FIRST_KEY);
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

/* The link that points to the key's attribute, or the one that ends the list. */
static struct attribute **find(struct attribute **link, const struct keyval *keyval)
{
    while (*link && (*link)->keyval != keyval)
        link = &(*link)->next;
    return link;
}

static void push(struct attribute **list, struct attribute *attribute)
{
    attribute->next = *list;
    *list = attribute;
}

static struct attribute *pop(struct attribute **link)
{
    struct attribute *attribute = *link;
    *link = attribute->next;
    return attribute;
}

static int push_new(struct attribute **list, struct keyval *keyval, struct attribute_value value)
{
    struct attribute *attribute = malloc(sizeof *attribute);
    if (!attribute)
        return fail_no_memory("an attribute");
    *attribute = (struct attribute){.keyval = keyval, .value = value};
    keyval->references++;
    push(list, attribute);
    return 0;
}

static void destroy(struct attribute *attribute)
{
    keyval_release(attribute->keyval);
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
    struct attribute *attribute = *find(holder.list, keyval);
    if (!attribute)
        return push_new(holder.list, keyval, value);
    TRY(run_delete_callback(holder.object, attribute));
    attribute->value = value;
    push(holder.list, pop(find(holder.list, keyval)));
    return 0;
}

int attribute_get(struct attribute_holder holder, int key, struct attribute_value **value,
                  bool *found)
{
    struct keyval *keyval;
    TRY(keyval_find(holder.kind, key, &keyval));
    struct attribute *attribute = *find(holder.list, keyval);
    *found = attribute != NULL;
    if (attribute)
        *value = &attribute->value;
    return 0;
}

static int delete_one(struct attribute_holder holder, struct attribute *attribute, bool force)
{
    int error = run_delete_callback(holder.object, attribute);
    if (!error || force)
        destroy(pop(find(holder.list, attribute->keyval)));
    return error;
}

int attribute_delete(struct attribute_holder holder, int key)
{
    struct keyval *keyval;
    TRY(keyval_find(holder.kind, key, &keyval));
    struct attribute *attribute = *find(holder.list, keyval);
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
        struct attribute *copy = pop(&planned);
        const struct keyval *keyval = copy->keyval;
        struct attribute *old = error ? NULL : *find(holder.list, keyval);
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
