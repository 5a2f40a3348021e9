/* The MPI functions for communicators' error handlers, and for error classes and codes. */
#include "comm/calls.h"
#include "objects/comm.h"
#include "objects/error_code.h"

#include <string.h>

int weft_comm_create_errhandler(struct error_callback comm_errhandler_fn,
                                struct errhandler **errhandler)
{
    return errhandler_create(OBJECT_COMM, comm_errhandler_fn, errhandler);
}

int weft_comm_set_errhandler(struct comm *comm, struct errhandler *errhandler)
{
    self_errhandler_is_chosen |= comm->object.index == WEFT_COMM_SELF;
    return errhandler_set(OBJECT_COMM, &comm->errhandler, errhandler);
}

int weft_comm_get_errhandler(struct comm *comm, struct errhandler **errhandler)
{
    *errhandler = errhandler_retain(comm->errhandler);
    return 0;
}

int weft_comm_call_errhandler(struct comm *comm, int errorcode)
{
    return errhandler_call(OBJECT_COMM, &comm->object, errorcode);
}

int weft_errhandler_free(struct errhandler **errhandler)
{
    errhandler_release(*errhandler);
    *errhandler = NULL;
    return 0;
}

static int check_code(int code)
{
    if (error_code_class(code) >= 0)
        return 0;
    return fail(WEFT_ERR_ARG,
                "errorcode is not one that MPI returns or that the program has added");
}

int weft_error_class(int errorcode, int *errorclass)
{
    TRY(check_code(errorcode));
    *errorclass = error_code_class(errorcode);
    return 0;
}

int weft_error_string(int errorcode, char *string, int *resultlen)
{
    TRY(check_code(errorcode));
    error_code_describe(errorcode, string);
    *resultlen = (int)strlen(string);
    return 0;
}

int weft_add_error_class(int *errorclass)
{
    return error_code_add(WEFT_UNDEFINED, errorclass);
}

int weft_add_error_code(int errorclass, int *errorcode)
{
    return error_code_add(errorclass, errorcode);
}

int weft_add_error_string(int errorcode, const char *string)
{
    return error_code_set_string(errorcode, string);
}

int weft_remove_error_class(int errorclass)
{
    return error_code_remove(errorclass, true);
}

int weft_remove_error_code(int errorcode)
{
    return error_code_remove(errorcode, false);
}

int weft_remove_error_string(int errorcode)
{
    return error_code_set_string(errorcode, NULL);
}
