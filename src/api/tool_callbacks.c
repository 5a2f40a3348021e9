/* The callbacks of the tool interface, which has no Fortran binding. */
#include "api/callbacks.h"
#include "api/user_code.h"
#include "api/values.h"

static MPI_T_cb_safety safety_out(int safety)
{
    return (MPI_T_cb_safety)choice_out(&safety_family, safety);
}

static void invoke_event(user_function function, struct event_instance *instance,
                         struct event_registration *registration, int safety, void *user_data)
{
    MPI_T_event_cb_function *callback = (MPI_T_event_cb_function *)function;
    RUN_USER_CODE(callback((void *)instance, (void *)registration, safety_out(safety), user_data));
}

struct event_callback event_callback_of(user_function function)
{
    return (struct event_callback){function, function ? invoke_event : NULL};
}

static void invoke_event_free(user_function function, struct event_registration *registration,
                              int safety, void *user_data)
{
    MPI_T_event_free_cb_function *callback = (MPI_T_event_free_cb_function *)function;
    RUN_USER_CODE(callback((void *)registration, safety_out(safety), user_data));
}

struct event_free_callback event_free_callback_of(user_function function)
{
    return (struct event_free_callback){function, function ? invoke_event_free : NULL};
}

static void invoke_event_dropped(user_function function, int64_t count,
                                 struct event_registration *registration, int source, int safety,
                                 void *user_data)
{
    MPI_T_event_dropped_cb_function *callback = (MPI_T_event_dropped_cb_function *)function;
    RUN_USER_CODE(callback(count, (void *)registration, source, safety_out(safety), user_data));
}

struct event_dropped_callback event_dropped_callback_of(user_function function)
{
    return (struct event_dropped_callback){function, function ? invoke_event_dropped : NULL};
}
