/* Error handlers, and what becomes of an error on its way to the program.
 *
 * A communicator, window, file or session holds a reference to its handler in a member called
 * `errhandler`, right behind its `object`. */
#pragma once

#include "base/callback.h"
#include "base/error.h"

/* Put this after the definition of such a record. */
#define HOLDS_ERRHANDLER(type)                                                                     \
    _Static_assert(offsetof(type, errhandler) == sizeof(struct object),                            \
                   "the handler follows the object")

struct errhandler {
    struct object object;
    enum object_kind serves; /* of a handler that the program made */
    struct error_callback callback;
};

/* The handler of MPI_FILE_NULL, which new files inherit. */
extern struct errhandler *default_file_errhandler;

/* Whether the program has ever set the handler of MPI_COMM_SELF. */
extern bool self_errhandler_is_chosen;

/* Applies the owner's handler to an error of the named MPI call, and returns what that call should:
 * the error's class, or the code that the program or its handler gave. An owner of
 * OBJECT_ERRHANDLER is itself the handler. With no owner, files use the default for files, and
 * everything else the handler of MPI_COMM_SELF or, when that does not exist, the initial one. */
COLD int errhandler_raise(enum object_kind kind, struct object *owner, const char *call, int error);

/* For a call that frees the owner although it fails. Returning the error raises it no more. */
COLD void errhandler_raise_early(enum object_kind kind, struct object *owner, int error);

/* MPI_*_call_errhandler. */
int errhandler_call(enum object_kind kind, struct object *owner, int code);

/* By index, such as WEFT_ERRORS_RETURN. Predefined handlers need no references. */
struct errhandler *errhandler_predefined(uint32_t index);

/* Whether it ends the job. */
bool errhandler_is_fatal(const struct errhandler *handler);

/* What MPI_COMM_WORLD and MPI_COMM_SELF start with. */
struct errhandler *errhandler_initial(void);

int errhandler_create(enum object_kind serves, struct error_callback callback,
                      struct errhandler **handler);

/* Refuses a handler that was made for another kind of object. */
int errhandler_check(const struct errhandler *handler, enum object_kind kind);

/* MPI_*_set_errhandler: checks the handler, and puts a reference to it in place of the one held. */
int errhandler_set(enum object_kind kind, struct errhandler **held, struct errhandler *handler);

static inline struct errhandler *errhandler_retain(struct errhandler *handler)
{
    handler->object.references += !object_is_predefined(&handler->object);
    return handler;
}

void errhandler_release(struct errhandler *handler);
