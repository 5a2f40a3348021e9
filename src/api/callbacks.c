/* The callbacks of operations, error handlers, generalized requests and data representations. A
 * Fortran procedure takes every argument by address, and gives its error code through the last.
 * Its integers are given 8 bytes: on a little-endian CPU, a 4-byte INTEGER is the start of those.
 */
#include "api/callbacks.h"

#include "api/fortran/wide.h"
#include "api/handles.h"
#include "api/status.h"
#include "api/user_code.h"

THREAD_LOCAL enum binding_language caller_language;

#define IN_CALLERS_LANGUAGE(invoke) (caller_language == LANGUAGE_C ? (invoke) : invoke##_fortran)
/* For the callbacks that get a datatype or a status, which differ with 8-byte INTEGERs. */
#define IN_CALLERS_WIDTH(invoke)                                                                   \
    (caller_language == LANGUAGE_WIDE_FORTRAN ? invoke##_wide : IN_CALLERS_LANGUAGE(invoke))

static MPI_Datatype type_out(const struct datatype *type)
{
    return (MPI_Datatype)handle_out(OBJECT_DATATYPE, type);
}

static MPI_Fint integer_out(enum object_kind kind, const void *object)
{
    return handle_to_integer(kind, handle_out(kind, object));
}

static int64_t fortran_type_out(const struct datatype *type, enum binding_language language)
{
    MPI_Fint integer = integer_out(OBJECT_DATATYPE, type);
    return language == LANGUAGE_WIDE_FORTRAN ? wide_type_out(integer) : integer;
}

/* Operations. Their functions take everything by address in both languages. */

typedef void any_reduce_function(void *in, void *inout, void *length, void *type);

/* A function that takes an int gets a longer vector in pieces. */
static void reduce(user_function function, const void *in, void *inout, int64_t count,
                   const struct datatype *type, bool large, enum binding_language language)
{
    int64_t most = large ? count : INT_MAX;
    for (int64_t done = 0; done < count; done += most) {
        MPI_Datatype c_type = type_out(type);
        int64_t fortran_type = fortran_type_out(type, language);
        MPI_Count large_length = MIN(count - done, most);
        int int_length = (int)large_length;
        void *handle = language != LANGUAGE_C ? (void *)&fortran_type : &c_type;
        void *length = large ? (void *)&large_length : &int_length;
        uintptr_t offset = (uintptr_t)(done * type->extent);
        void *left = (void *)((uintptr_t)in + offset), *right = (void *)((uintptr_t)inout + offset);
        RUN_USER_CODE(((any_reduce_function *)function)(left, right, length, handle));
    }
}

#define REDUCE_INVOKER(name, large, language)                                                      \
    static void name(user_function function, const void *in, void *inout, int64_t count,           \
                     struct datatype *type)                                                        \
    {                                                                                              \
        reduce(function, in, inout, count, type, large, language);                                 \
    }

REDUCE_INVOKER(invoke_reduce, false, LANGUAGE_C)
REDUCE_INVOKER(invoke_reduce_fortran, false, LANGUAGE_FORTRAN)
REDUCE_INVOKER(invoke_large_reduce, true, LANGUAGE_C)
REDUCE_INVOKER(invoke_large_reduce_fortran, true, LANGUAGE_FORTRAN)
REDUCE_INVOKER(invoke_large_reduce_wide, true, LANGUAGE_WIDE_FORTRAN)

struct reduce_callback reduce_callback_of(user_function function, bool large)
{
    if (large)
        return (struct reduce_callback){function, IN_CALLERS_WIDTH(invoke_large_reduce)};
    return (struct reduce_callback){function, IN_CALLERS_LANGUAGE(invoke_reduce)};
}

/* Error handlers. */

#define ERROR_INVOKERS(Name, kind)                                                                 \
    static int invoke_##Name(user_function function, struct object *object, int error)             \
    {                                                                                              \
        MPI_##Name handle = (MPI_##Name)handle_out(kind, object);                                  \
        int code = errorcode_out(error);                                                           \
        RUN_USER_CODE(((MPI_##Name##_errhandler_function *)function)(&handle, &code));             \
        return errorcode_in((int)code);                                                            \
    }                                                                                              \
    static int invoke_##Name##_fortran(user_function function, struct object *object, int error)   \
    {                                                                                              \
        int64_t handle = integer_out(kind, object), code = errorcode_out(error);                   \
        RUN_USER_CODE(((void (*)(int64_t *, int64_t *))function)(&handle, &code));                 \
        return errorcode_in((int)code);                                                            \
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

typedef void fortran_request_function(void *state, void *argument, int64_t *code);

static void query_wide(user_function function, void *state, MPI_Status *status, int64_t *code)
{
    MPI_Fint integers[MPI_F_STATUS_SIZE];
    int64_t wide[MPI_F_STATUS_SIZE];
    memcpy(integers, status, sizeof integers);
    widen_all(integers, wide, MPI_F_STATUS_SIZE, WIDE_STATUS);
    ((fortran_request_function *)function)(state, wide, code);
    for (int i = 0; i < MPI_F_STATUS_SIZE; i++)
        integers[i] = (MPI_Fint)wide[i];
    memcpy(status, integers, sizeof integers);
}

static int query(user_function function, void *state, struct status *status,
                 enum binding_language language)
{
    MPI_Status converted = {.MPI_ERROR = MPI_SUCCESS};
    status_out(status, &converted);
    int64_t code = MPI_SUCCESS;
    if (language == LANGUAGE_C)
        RUN_USER_CODE(code = ((MPI_Grequest_query_function *)function)(state, &converted));
    else if (language == LANGUAGE_FORTRAN)
        RUN_USER_CODE(((fortran_request_function *)function)(state, &converted, &code));
    else
        RUN_USER_CODE(query_wide(function, state, &converted, &code));
    status_in(&converted, status);
    return errorcode_in((int)code);
}

static int invoke_query(user_function function, void *state, struct status *status)
{
    return query(function, state, status, LANGUAGE_C);
}

static int invoke_query_fortran(user_function function, void *state, struct status *status)
{
    return query(function, state, status, LANGUAGE_FORTRAN);
}

static int invoke_query_wide(user_function function, void *state, struct status *status)
{
    return query(function, state, status, LANGUAGE_WIDE_FORTRAN);
}

struct query_callback query_callback_of(user_function function)
{
    return (struct query_callback){function, function ? IN_CALLERS_WIDTH(invoke_query) : NULL};
}

static int invoke_free(user_function function, void *state)
{
    int code;
    RUN_USER_CODE(code = ((MPI_Grequest_free_function *)function)(state));
    return errorcode_in(code);
}

static int invoke_free_fortran(user_function function, void *state)
{
    int64_t code = MPI_SUCCESS;
    RUN_USER_CODE(((void (*)(void *, int64_t *))function)(state, &code));
    return errorcode_in((int)code);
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
    int64_t logical = complete, code = MPI_SUCCESS;
    RUN_USER_CODE(((fortran_request_function *)function)(state, &logical, &code));
    return errorcode_in((int)code);
}

struct cancel_callback cancel_callback_of(user_function function)
{
    return (struct cancel_callback){function, function ? IN_CALLERS_LANGUAGE(invoke_cancel) : NULL};
}

/* Data representations. */

typedef void fortran_conversion(void *user, int64_t *type, void *count, void *file,
                                MPI_Offset *position, void *state, int64_t *code);

static int convert(user_function function, void *user, struct datatype *type, int64_t count,
                   void *file, int64_t position, void *state, bool large,
                   enum binding_language language)
{
    MPI_Datatype handle = type_out(type);
    int64_t integer = fortran_type_out(type, language), code = MPI_SUCCESS;
    int length = 0;
    if (!large)
        TRY(narrow_out(count, "the count to convert", &length));
    if (language != LANGUAGE_C)
        RUN_USER_CODE(((fortran_conversion *)function)(
            user, &integer, large ? (void *)&count : &length, file, &position, &state, &code));
    else if (large)
        RUN_USER_CODE(code = ((MPI_Datarep_conversion_function_c *)function)(
                          user, handle, count, file, position, state));
    else
        RUN_USER_CODE(code = ((MPI_Datarep_conversion_function *)function)(user, handle, length,
                                                                           file, position, state));
    return errorcode_in((int)code);
}

#define CONVERSION_INVOKER(name, large, language)                                                  \
    static int name(user_function function, void *user, struct datatype *type, int64_t count,      \
                    void *file, int64_t position, void *state)                                     \
    {                                                                                              \
        return convert(function, user, type, count, file, position, state, large, language);       \
    }

CONVERSION_INVOKER(invoke_conversion, false, LANGUAGE_C)
CONVERSION_INVOKER(invoke_conversion_fortran, false, LANGUAGE_FORTRAN)
CONVERSION_INVOKER(invoke_large_conversion, true, LANGUAGE_C)
CONVERSION_INVOKER(invoke_large_conversion_fortran, true, LANGUAGE_FORTRAN)
CONVERSION_INVOKER(invoke_large_conversion_wide, true, LANGUAGE_WIDE_FORTRAN)

struct conversion_callback conversion_callback_of(user_function function, bool large)
{
    if (!function)
        return (struct conversion_callback){0};
    if (large)
        return (struct conversion_callback){function, IN_CALLERS_WIDTH(invoke_large_conversion)};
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

static int ask_extent(user_function function, int64_t handle, int64_t *extent, void *state)
{
    typedef void fortran_extent(int64_t *, MPI_Aint *, void *, int64_t *);
    int64_t code = MPI_SUCCESS;
    RUN_USER_CODE(((fortran_extent *)function)(&handle, extent, &state, &code));
    return errorcode_in((int)code);
}

static int invoke_extent_fortran(user_function function, struct datatype *type, int64_t *extent,
                                 void *state)
{
    return ask_extent(function, fortran_type_out(type, LANGUAGE_FORTRAN), extent, state);
}

static int invoke_extent_wide(user_function function, struct datatype *type, int64_t *extent,
                              void *state)
{
    return ask_extent(function, fortran_type_out(type, LANGUAGE_WIDE_FORTRAN), extent, state);
}

struct extent_callback extent_callback_of(user_function function)
{
    return (struct extent_callback){function, IN_CALLERS_WIDTH(invoke_extent)};
}
