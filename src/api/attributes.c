/* Attribute values, and the callbacks that copy and delete them. */
#include "api/callbacks.h"
#include "api/handles.h"
#include "api/user_code.h"
#include "api/values.h"

static struct attribute_value value_in(enum binding_language language, intptr_t word)
{
    if (language == LANGUAGE_C)
        return (struct attribute_value){.form = ATTRIBUTE_POINTER, .pointer = (void *)word};
    if (language == LANGUAGE_FORTRAN)
        return (struct attribute_value){.form = ATTRIBUTE_ADDRESS_INTEGER, .address = word};
    return (struct attribute_value){.form = ATTRIBUTE_INTEGER, .integer = (int)word};
}

/* Some predefined attributes hold constants: the program must see a copy with the ABI's value. */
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
        return &constant_by_core_value(&flavor_family, *stored)->abi;
    case WEFT_WIN_MODEL:
        return &constant_by_core_value(&model_family, *stored)->abi;
    default:
        return stored;
    }
}

/* Fortran reads every value as an integer. C reads an integer through a pointer to it. */
static intptr_t value_out(enum binding_language language, const struct attribute_value *value,
                          int keyval)
{
    if (value->form == ATTRIBUTE_POINTER)
        return (intptr_t)value->pointer;
    if (value->form == ATTRIBUTE_ADDRESS_INTEGER)
        return language == LANGUAGE_C ? (intptr_t)&value->address : value->address;
    const int *integer = integer_out(&value->integer, keyval);
    return language == LANGUAGE_C ? (intptr_t)integer : *integer;
}

struct attribute_value attribute_in(void *value)
{
    return value_in(caller_language, (intptr_t)value);
}

void *attribute_out(struct attribute_value *value, int keyval)
{
    return (void *)value_out(caller_language, value, keyval);
}

/* The callbacks of communicators, datatypes and windows differ only in the type of the handle. */
typedef int c_copy(stored_handle handle, int keyval, void *extra_state, void *value, void *copy,
                   int *flag);
typedef int c_delete(stored_handle handle, int keyval, void *value, void *extra_state);

/* These serve every kind of Fortran: on a little-endian CPU, an INTEGER is the start of a word. */
typedef void fortran_copy(int64_t *handle, int64_t *keyval, void *extra_state, intptr_t *value,
                          intptr_t *copy, int64_t *flag, int64_t *code);
typedef void fortran_delete(int64_t *handle, int64_t *keyval, intptr_t *value, void *extra_state,
                            int64_t *code);

static int invoke_copy(enum binding_language language, enum object_kind kind,
                       user_function function, struct object *object, int keyval, void *state,
                       struct attribute_value *value, struct attribute_value *copy, bool *copied)
{
    stored_handle handle = (stored_handle)handle_out(kind, object);
    int64_t integer = handle_to_integer(kind, (uintptr_t)handle), key = keyval;
    intptr_t old = value_out(language, value, keyval), new = 0;
    int flag = 0;
    int64_t logical = 0, code = MPI_SUCCESS;
    if (language == LANGUAGE_C)
        RUN_USER_CODE(code = ((c_copy *)function)(handle, keyval, state, (void *)old, &new, &flag));
    else
        RUN_USER_CODE(
            ((fortran_copy *)function)(&integer, &key, &state, &old, &new, &logical, &code));
    *copy = value_in(language, new);
    *copied = flag || logical;
    return errorcode_in((int)code);
}

static int invoke_delete(enum binding_language language, enum object_kind kind,
                         user_function function, struct object *object, int keyval, void *state,
                         struct attribute_value *value)
{
    stored_handle handle = (stored_handle)handle_out(kind, object);
    int64_t integer = handle_to_integer(kind, (uintptr_t)handle), key = keyval;
    intptr_t old = value_out(language, value, keyval);
    int64_t code = MPI_SUCCESS;
    if (language == LANGUAGE_C)
        RUN_USER_CODE(code = ((c_delete *)function)(handle, keyval, (void *)old, state));
    else
        RUN_USER_CODE(((fortran_delete *)function)(&integer, &key, &old, &state, &code));
    return errorcode_in((int)code);
}

#define EACH_INVOKER(X)                                                                            \
    X(LANGUAGE_C, OBJECT_COMM)                                                                     \
    X(LANGUAGE_C, OBJECT_DATATYPE)                                                                 \
    X(LANGUAGE_C, OBJECT_WINDOW)                                                                   \
    X(LANGUAGE_FORTRAN, OBJECT_COMM)                                                               \
    X(LANGUAGE_FORTRAN, OBJECT_DATATYPE)                                                           \
    X(LANGUAGE_FORTRAN, OBJECT_WINDOW)                                                             \
    X(LANGUAGE_OLD_FORTRAN, OBJECT_COMM)

#define DEFINE_INVOKERS(language, kind)                                                            \
    static int copy_##language##_##kind(user_function function, struct object *object, int keyval, \
                                        void *state, struct attribute_value *value,                \
                                        struct attribute_value *copy, bool *copied)                \
    {                                                                                              \
        return invoke_copy(language, kind, function, object, keyval, state, value, copy, copied);  \
    }                                                                                              \
    static int delete_##language##_##kind(user_function function, struct object *object,           \
                                          int keyval, void *state, struct attribute_value *value)  \
    {                                                                                              \
        return invoke_delete(language, kind, function, object, keyval, state, value);              \
    }

#define LIST_INVOKERS(language, kind)                                                              \
    [language][kind] = {{.invoke = copy_##language##_##kind},                                      \
                        {.invoke = delete_##language##_##kind}},

EACH_INVOKER(DEFINE_INVOKERS)

static const struct {
    struct copy_callback copy;
    struct delete_callback delete;
} invokers[][OBJECT_KINDS] = {EACH_INVOKER(LIST_INVOKERS)};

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
    if (!function || is_dup_function(function))
        return (struct copy_callback){function, function ? duplicate : NULL};
    return (struct copy_callback){function, invokers[caller_language][kind].copy.invoke};
}

struct delete_callback delete_callback_of(user_function function, enum object_kind kind)
{
    if (!function)
        return (struct delete_callback){0};
    return (struct delete_callback){function, invokers[caller_language][kind].delete.invoke};
}
