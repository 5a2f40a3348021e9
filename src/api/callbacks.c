/* Every callback except those of attributes. */
#include "api/callbacks.h"

#include "api/handles.h"
#include "api/status.h"
#include "api/user_code.h"

static MPI_Datatype type_out(const struct datatype *type)
{
    return (MPI_Datatype)handle_out(OBJECT_DATATYPE, type);
}

static void invoke_reduce_large(user_function function, const void *in, void *inout, int64_t count,
                                struct datatype *type)
{
    MPI_Datatype handle = type_out(type);
    RUN_USER_CODE(((MPI_User_function_c *)function)((void *)in, inout, &count, &handle));
}

/* The function takes an int, so it gets a longer vector in pieces. */
static void invoke_reduce(user_function function, const void *in, void *inout, int64_t count,
                          struct datatype *type)
{
    for (int64_t done = 0; done < count; done += INT_MAX) {
        MPI_Datatype handle = type_out(type);
        int length = (int)MIN(count - done, INT_MAX);
        uintptr_t offset = (uintptr_t)(done * type->extent);
        void *left = (void *)((uintptr_t)in + offset), *right = (void *)((uintptr_t)inout + offset);
        RUN_USER_CODE(((MPI_User_function *)function)(left, right, &length, &handle));
    }
}

struct reduce_callback reduce_callback_of(user_function function, bool large)
{
    return (struct reduce_callback){function, large ? invoke_reduce_large : invoke_reduce};
}

#define ERROR_INVOKER(Name, kind)                                                                  \
    static void invoke_##Name##_errhandler(user_function function, struct object *object,          \
                                           int error)                                              \
    {                                                                                              \
        MPI_##Name handle = (MPI_##Name)handle_out(kind, object);                                  \
        int code = errorcode_out(error);                                                           \
        RUN_USER_CODE(((MPI_##Name##_errhandler_function *)function)(&handle, &code));             \
    }

ERROR_INVOKER(Comm, OBJECT_COMM)
ERROR_INVOKER(File, OBJECT_FILE)
ERROR_INVOKER(Session, OBJECT_SESSION)
ERROR_INVOKER(Win, OBJECT_WINDOW)

struct error_callback error_callback_of(user_function function, enum object_kind kind)
{
    static const struct error_callback invokers[OBJECT_KINDS] = {
        [OBJECT_COMM].invoke = invoke_Comm_errhandler,
        [OBJECT_FILE].invoke = invoke_File_errhandler,
        [OBJECT_SESSION].invoke = invoke_Session_errhandler,
        [OBJECT_WINDOW].invoke = invoke_Win_errhandler,
    };
    return (struct error_callback){function, invokers[kind].invoke};
}

static int invoke_query(user_function function, void *extra_state, struct status *status)
{
    MPI_Status converted = {.MPI_ERROR = MPI_SUCCESS};
    status_out(status, &converted);
    int code;
    RUN_USER_CODE(code = ((MPI_Grequest_query_function *)function)(extra_state, &converted));
    status_in(&converted, status);
    return errorcode_in(code);
}

struct query_callback query_callback_of(user_function function)
{
    return (struct query_callback){function, function ? invoke_query : NULL};
}

static int invoke_free(user_function function, void *extra_state)
{
    int code;
    RUN_USER_CODE(code = ((MPI_Grequest_free_function *)function)(extra_state));
    return errorcode_in(code);
}

struct free_callback free_callback_of(user_function function)
{
    return (struct free_callback){function, function ? invoke_free : NULL};
}

static int invoke_cancel(user_function function, void *extra_state, bool complete)
{
    int code;
    RUN_USER_CODE(code = ((MPI_Grequest_cancel_function *)function)(extra_state, complete));
    return errorcode_in(code);
}

struct cancel_callback cancel_callback_of(user_function function)
{
    return (struct cancel_callback){function, function ? invoke_cancel : NULL};
}

static int invoke_conversion_large(user_function function, void *user_buffer, struct datatype *type,
                                   int64_t count, void *file_buffer, int64_t position,
                                   void *extra_state)
{
    MPI_Datarep_conversion_function_c *convert = (MPI_Datarep_conversion_function_c *)function;
    MPI_Datatype handle = type_out(type);
    int code;
    RUN_USER_CODE(code = convert(user_buffer, handle, count, file_buffer, position, extra_state));
    return errorcode_in(code);
}

static int invoke_conversion(user_function function, void *user_buffer, struct datatype *type,
                             int64_t count, void *file_buffer, int64_t position, void *extra_state)
{
    MPI_Datarep_conversion_function *convert = (MPI_Datarep_conversion_function *)function;
    MPI_Datatype handle = type_out(type);
    int length, code;
    TRY(narrow_out(count, "the count to convert", &length));
    RUN_USER_CODE(code = convert(user_buffer, handle, length, file_buffer, position, extra_state));
    return errorcode_in(code);
}

struct conversion_callback conversion_callback_of(user_function function, bool large)
{
    if (!function)
        return (struct conversion_callback){0};
    return (struct conversion_callback){function,
                                        large ? invoke_conversion_large : invoke_conversion};
}

static int invoke_extent(user_function function, struct datatype *type, int64_t *extent,
                         void *extra_state)
{
    MPI_Datatype handle = type_out(type);
    int code;
    RUN_USER_CODE(code = ((MPI_Datarep_extent_function *)function)(handle, extent, extra_state));
    return errorcode_in(code);
}

struct extent_callback extent_callback_of(user_function function)
{
    return (struct extent_callback){function, invoke_extent};
}

static MPI_T_cb_safety safety_out(int safety)
{
    return (MPI_T_cb_safety)choice_out(&safety_family, safety);
}

static void invoke_event(user_function function, struct event_instance *instance,
                         struct event_registration *registration, int safety, void *user_data)
{
    MPI_T_event_cb_function *tell = (MPI_T_event_cb_function *)function;
    RUN_USER_CODE(tell((void *)instance, (void *)registration, safety_out(safety), user_data));
}

struct event_callback event_callback_of(user_function function)
{
    return (struct event_callback){function, function ? invoke_event : NULL};
}

static void invoke_event_free(user_function function, struct event_registration *registration,
                              int safety, void *user_data)
{
    MPI_T_event_free_cb_function *tell = (MPI_T_event_free_cb_function *)function;
    RUN_USER_CODE(tell((void *)registration, safety_out(safety), user_data));
}

struct event_free_callback event_free_callback_of(user_function function)
{
    return (struct event_free_callback){function, function ? invoke_event_free : NULL};
}

static void invoke_event_dropped(user_function function, int64_t count,
                                 struct event_registration *registration, int source, int safety,
                                 void *user_data)
{
    MPI_T_event_dropped_cb_function *tell = (MPI_T_event_dropped_cb_function *)function;
    RUN_USER_CODE(tell(count, (void *)registration, source, safety_out(safety), user_data));
}

struct event_dropped_callback event_dropped_callback_of(user_function function)
{
    return (struct event_dropped_callback){function, function ? invoke_event_dropped : NULL};
}
