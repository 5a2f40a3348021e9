/* The callbacks of operations, error handlers, generalized requests and data representations. A
 * Fortran procedure takes every argument by address, and gives its error code through the last. */
#include "api/callbacks.h"

#include "api/handles.h"
#include "api/status.h"
#include "api/user_code.h"

THREAD_LOCAL enum language caller_language;

#define IN_CALLERS_LANGUAGE(invoke) (caller_language == LANGUAGE_C ? (invoke) : invoke##_fortran)

static MPI_Datatype type_out(const struct datatype *type)
{
    return (MPI_Datatype)handle_out(OBJECT_DATATYPE, type);
}

static MPI_Fint integer_out(enum object_kind kind, const void *object)
{
    return handle_to_integer(kind, handle_out(kind, object));
}

/* Operations. Their functions take everything by address in both languages. */

typedef void any_reduce_function(void *in, void *inout, void *length, void *type);

/* A function that takes an int gets a longer vector in pieces. */
static void reduce(user_function function, const void *in, void *inout, int64_t count,
                   const struct datatype *type, bool large, bool fortran)
{
    int64_t most = large ? count : INT_MAX;
    for (int64_t done = 0; done < count; done += most) {
        MPI_Datatype c_type = type_out(type);
        MPI_Fint fortran_type = integer_out(OBJECT_DATATYPE, type);
        MPI_Count large_length = MIN(count - done, most);
        int int_length = (int)large_length;
        void *handle = fortran ? (void *)&fortran_type : &c_type;
        void *length = large ? (void *)&large_length : &int_length;
        uintptr_t offset = (uintptr_t)(done * type->extent);
        void *left = (void *)((uintptr_t)in + offset), *right = (void *)((uintptr_t)inout + offset);
        RUN_USER_CODE(((any_reduce_function *)function)(left, right, length, handle));
    }
}

#define REDUCE_INVOKER(name, large, fortran)                                                       \
    static void name(user_function function, const void *in, void *inout, int64_t count,           \
                     struct datatype *type)                                                        \
    {                                                                                              \
        reduce(function, in, inout, count, type, large, fortran);                                  \
    }

REDUCE_INVOKER(invoke_reduce, false, false)
REDUCE_INVOKER(invoke_reduce_fortran, false, true)
REDUCE_INVOKER(invoke_large_reduce, true, false)
REDUCE_INVOKER(invoke_large_reduce_fortran, true, true)

struct reduce_callback reduce_callback_of(user_function function, bool large)
{
    if (large)
        return (struct reduce_callback){function, IN_CALLERS_LANGUAGE(invoke_large_reduce)};
    return (struct reduce_callback){function, IN_CALLERS_LANGUAGE(invoke_reduce)};
}

/* Error handlers. */

#define ERROR_INVOKERS(Name, kind)                                                                 \
    static int invoke_##Name(user_function function, struct object *object, int error)             \
    {                                                                                              \
        MPI_##Name handle = (MPI_##Name)handle_out(kind, object);                                  \
        int code = errorcode_out(error);                                                           \
        RUN_USER_CODE(((MPI_##Name##_errhandler_function *)function)(&handle, &code));             \
        return errorcode_in(code);                                                                 \
    }                                                                                              \
    static int invoke_##Name##_fortran(user_function function, struct object *object, int error)   \
    {                                                                                              \
        MPI_Fint handle = integer_out(kind, object), code = errorcode_out(error);                  \
        RUN_USER_CODE(((void (*)(MPI_Fint *, MPI_Fint *))function)(&handle, &code));               \
        return errorcode_in(code);                                                                 \
    }

ERROR_INVOKERS(Comm, OBJECT_COMM)
ERROR_INVOKERS(File, OBJECT_FILE)
ERROR_INVOKERS(Session, OBJECT_SESSION)
ERROR_INVOKERS(Win, OBJECT_WINDOW)

struct error_callback error_callback_of(user_function function, enum object_kind kind)
{
    switch (kind) {
    case OBJECT_FILE:
        return (struct error_callback){function, IN_CALLERS_LANGUAGE(invoke_File)};
    case OBJECT_SESSION:
        return (struct error_callback){function, IN_CALLERS_LANGUAGE(invoke_Session)};
    case OBJECT_WINDOW:
        return (struct error_callback){function, IN_CALLERS_LANGUAGE(invoke_Win)};
    default:
        return (struct error_callback){function, IN_CALLERS_LANGUAGE(invoke_Comm)};
    }
}

/* Generalized requests. From Fortran, `state` is the address of the program's variable. */

typedef void fortran_request_function(void *state, void *argument, MPI_Fint *code);

static int query(user_function function, void *state, struct status *status, bool fortran)
{
    MPI_Status converted = {.MPI_ERROR = MPI_SUCCESS};
    status_out(status, &converted);
    int code = MPI_SUCCESS;
    if (fortran)
        RUN_USER_CODE(((fortran_request_function *)function)(state, &converted, &code));
    else
        RUN_USER_CODE(code = ((MPI_Grequest_query_function *)function)(state, &converted));
    status_in(&converted, status);
    return errorcode_in(code);
}

static int invoke_query(user_function function, void *state, struct status *status)
{
    return query(function, state, status, false);
}

static int invoke_query_fortran(user_function function, void *state, struct status *status)
{
    return query(function, state, status, true);
}

struct query_callback query_callback_of(user_function function)
{
    return (struct query_callback){function, function ? IN_CALLERS_LANGUAGE(invoke_query) : NULL};
}

static int invoke_free(user_function function, void *state)
{
    int code;
    RUN_USER_CODE(code = ((MPI_Grequest_free_function *)function)(state));
    return errorcode_in(code);
}

static int invoke_free_fortran(user_function function, void *state)
{
    MPI_Fint code = MPI_SUCCESS;
    RUN_USER_CODE(((void (*)(void *, MPI_Fint *))function)(state, &code));
    return errorcode_in(code);
}

struct free_callback free_callback_of(user_function function)
{
    return (struct free_callback){function, function ? IN_CALLERS_LANGUAGE(invoke_free) : NULL};
}

static int invoke_cancel(user_function function, void *state, bool complete)
{
    int code;
    RUN_USER_CODE(code = ((MPI_Grequest_cancel_function *)function)(state, complete));
    return errorcode_in(code);
}

static int invoke_cancel_fortran(user_function function, void *state, bool complete)
{
    MPI_Fint logical = complete, code = MPI_SUCCESS;
    RUN_USER_CODE(((fortran_request_function *)function)(state, &logical, &code));
    return errorcode_in(code);
}

struct cancel_callback cancel_callback_of(user_function function)
{
    return (struct cancel_callback){function, function ? IN_CALLERS_LANGUAGE(invoke_cancel) : NULL};
}

/* Data representations. */

typedef void fortran_conversion(void *user, MPI_Fint *type, void *count, void *file,
                                MPI_Offset *position, void *state, MPI_Fint *code);

static int convert(user_function function, void *user, struct datatype *type, int64_t count,
                   void *file, int64_t position, void *state, bool large, bool fortran)
{
    MPI_Datatype handle = type_out(type);
    MPI_Fint integer = integer_out(OBJECT_DATATYPE, type);
    int length = 0, code = MPI_SUCCESS;
    if (!large)
        TRY(narrow_out(count, "the count to convert", &length));
    if (fortran)
        RUN_USER_CODE(((fortran_conversion *)function)(
            user, &integer, large ? (void *)&count : &length, file, &position, &state, &code));
    else if (large)
        RUN_USER_CODE(code = ((MPI_Datarep_conversion_function_c *)function)(
                          user, handle, count, file, position, state));
    else
        RUN_USER_CODE(code = ((MPI_Datarep_conversion_function *)function)(user, handle, length,
                                                                           file, position, state));
    return errorcode_in(code);
}

#define CONVERSION_INVOKER(name, large, fortran)                                                   \
    static int name(user_function function, void *user, struct datatype *type, int64_t count,      \
                    void *file, int64_t position, void *state)                                     \
    {                                                                                              \
        return convert(function, user, type, count, file, position, state, large, fortran);        \
    }

CONVERSION_INVOKER(invoke_conversion, false, false)
CONVERSION_INVOKER(invoke_conversion_fortran, false, true)
CONVERSION_INVOKER(invoke_large_conversion, true, false)
CONVERSION_INVOKER(invoke_large_conversion_fortran, true, true)

struct conversion_callback conversion_callback_of(user_function function, bool large)
{
    if (!function)
        return (struct conversion_callback){0};
    if (large)
        return (struct conversion_callback){function, IN_CALLERS_LANGUAGE(invoke_large_conversion)};
    return (struct conversion_callback){function, IN_CALLERS_LANGUAGE(invoke_conversion)};
}

static int invoke_extent(user_function function, struct datatype *type, int64_t *extent,
                         void *state)
{
    MPI_Datatype handle = type_out(type);
    int code;
    RUN_USER_CODE(code = ((MPI_Datarep_extent_function *)function)(handle, extent, state));
    return errorcode_in(code);
}

static int invoke_extent_fortran(user_function function, struct datatype *type, int64_t *extent,
                                 void *state)
{
    typedef void fortran_extent(MPI_Fint *, MPI_Aint *, void *, MPI_Fint *);
    MPI_Fint handle = integer_out(OBJECT_DATATYPE, type), code = MPI_SUCCESS;
    RUN_USER_CODE(((fortran_extent *)function)(&handle, extent, &state, &code));
    return errorcode_in(code);
}

struct extent_callback extent_callback_of(user_function function)
{
    return (struct extent_callback){function, IN_CALLERS_LANGUAGE(invoke_extent)};
}
