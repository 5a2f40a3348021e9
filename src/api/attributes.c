/* Attribute values, and the callbacks that copy and delete them. */
#include "api/callbacks.h"
#include "api/handles.h"
#include "api/user_code.h"
#include "api/values.h"

struct attribute_value attribute_in(void *value)
{
    return (struct attribute_value){.form = ATTRIBUTE_POINTER, .pointer = value};
}

/* Some predefined attributes hold constants, so the program must see a copy with the ABI's value.
 */
static const int *integer_out(const int *stored, int keyval)
{
    static const int no_process = MPI_PROC_NULL, any_process = MPI_ANY_SOURCE;
    static int last_used_code;
    switch (keyval) {
    case WEFT_HOST:
    case WEFT_IO:
        return *stored >= 0 ? stored : *stored == WEFT_PROC_NULL ? &no_process : &any_process;
    case WEFT_LASTUSEDCODE:
        if (last_used_code != errorcode_out(*stored)) /* another thread may be reading it */
            last_used_code = errorcode_out(*stored);
        return &last_used_code;
    case WEFT_WIN_CREATE_FLAVOR:
        return &member_of(&flavor_family, *stored)->abi;
    case WEFT_WIN_MODEL:
        return &member_of(&model_family, *stored)->abi;
    default:
        return stored;
    }
}

void *attribute_out(struct attribute_value *value, int keyval)
{
    if (value->form == ATTRIBUTE_INTEGER)
        return (void *)integer_out(&value->integer, keyval);
    return value->form == ATTRIBUTE_POINTER ? value->pointer : &value->address;
}

/* The callbacks of communicators, datatypes and windows differ only in the type of the handle. */
typedef int copy_function(stored_handle handle, int keyval, void *extra_state, void *value,
                          void *copy, int *flag);
typedef int delete_function(stored_handle handle, int keyval, void *value, void *extra_state);

static int invoke_copy(enum object_kind kind, user_function function, struct object *object,
                       int keyval, void *extra_state, struct attribute_value *value,
                       struct attribute_value *copy, bool *copied)
{
    stored_handle handle = (stored_handle)handle_out(kind, object);
    void *old = attribute_out(value, keyval), *new = NULL;
    int flag = 0, code;
    RUN_USER_CODE(code =
                      ((copy_function *)function)(handle, keyval, extra_state, old, &new, &flag));
    *copy = attribute_in(new);
    *copied = flag;
    return errorcode_in(code);
}

static int invoke_delete(enum object_kind kind, user_function function, struct object *object,
                         int keyval, void *extra_state, struct attribute_value *value)
{
    stored_handle handle = (stored_handle)handle_out(kind, object);
    void *old = attribute_out(value, keyval);
    int code;
    RUN_USER_CODE(code = ((delete_function *)function)(handle, keyval, old, extra_state));
    return errorcode_in(code);
}

#define INVOKERS_FOR(kind)                                                                         \
    static int copy_##kind(user_function function, struct object *object, int keyval,              \
                           void *extra_state, struct attribute_value *value,                       \
                           struct attribute_value *copy, bool *copied)                             \
    {                                                                                              \
        return invoke_copy(kind, function, object, keyval, extra_state, value, copy, copied);      \
    }                                                                                              \
    static int delete_##kind(user_function function, struct object *object, int keyval,            \
                             void *extra_state, struct attribute_value *value)                     \
    {                                                                                              \
        return invoke_delete(kind, function, object, keyval, extra_state, value);                  \
    }

INVOKERS_FOR(OBJECT_COMM)
INVOKERS_FOR(OBJECT_DATATYPE)
INVOKERS_FOR(OBJECT_WINDOW)

static const struct {
    struct copy_callback copy;
    struct delete_callback delete;
} invokers[OBJECT_KINDS] = {
    [OBJECT_COMM] = {{.invoke = copy_OBJECT_COMM}, {.invoke = delete_OBJECT_COMM}},
    [OBJECT_DATATYPE] = {{.invoke = copy_OBJECT_DATATYPE}, {.invoke = delete_OBJECT_DATATYPE}},
    [OBJECT_WINDOW] = {{.invoke = copy_OBJECT_WINDOW}, {.invoke = delete_OBJECT_WINDOW}},
};

/* Stands in for MPI_COMM_DUP_FN and its kin, and keeps the form of the value. */
static int duplicate(user_function function, struct object *object, int keyval, void *extra_state,
                     struct attribute_value *value, struct attribute_value *copy, bool *copied)
{
    (void)function, (void)object, (void)keyval, (void)extra_state;
    *copy = *value;
    *copied = true;
    return 0;
}

static bool is_dup_function(user_function function)
{
    const user_function known[] = {(user_function)MPI_DUP_FN, (user_function)MPI_COMM_DUP_FN,
                                   (user_function)MPI_TYPE_DUP_FN, (user_function)MPI_WIN_DUP_FN};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (function == known[i])
            return true;
    return false;
}

struct copy_callback copy_callback_of(user_function function, enum object_kind kind)
{
    if (is_dup_function(function))
        return (struct copy_callback){function, duplicate};
    return (struct copy_callback){function, function ? invokers[kind].copy.invoke : NULL};
}

struct delete_callback delete_callback_of(user_function function, enum object_kind kind)
{
    return (struct delete_callback){function, function ? invokers[kind].delete.invoke : NULL};
}
