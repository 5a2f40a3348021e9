#include "objects/errhandler.h"

#include "base/log.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/crash_report.h"
#include "diagnostics/current_call.h"
#include "objects/error_code.h"

#include <assert.h>
#include <stdlib.h>

static struct errhandler predefined[WEFT_PREDEFINED_ERRHANDLER_COUNT];
bool self_errhandler_is_chosen;
struct errhandler *default_file_errhandler = &predefined[WEFT_ERRORS_RETURN];

__attribute__((constructor)) static void predefine_errhandlers(void)
{
    for (uint32_t index = 1; index < COUNT_OF(predefined); index++)
        object_predefine(OBJECT_ERRHANDLER, &predefined[index].object, index);
}

struct errhandler *errhandler_predefined(uint32_t index)
{
    assert(index > 0 && index < COUNT_OF(predefined));
    return &predefined[index];
}

struct errhandler *errhandler_initial(void)
{
    static const uint32_t choices[] = {WEFT_ERRORS_ARE_FATAL, WEFT_ERRORS_ABORT,
                                       WEFT_ERRORS_RETURN};
    /* An error may come before MPI_Init has read the parameters. */
    bool loaded = parameters_load(false) == 0;
    return &predefined[loaded ? choices[parameters.initial_errhandler] : WEFT_ERRORS_ARE_FATAL];
}

static _Noreturn void abort_job(const char *call, int error)
{
    char detail[ERROR_DETAIL_SIZE];
    error_detail(error, detail);
    int code = error_class(error), class_of_code = error_code_class(code);
    const char *sentence = *detail ? detail : error_code_meaning(code);
    const char *name = error_code_name(class_of_code);
    char message[2 * ERROR_DETAIL_SIZE];
    if (name)
        snprintf(message, sizeof message, "%s: %s (%s)", call, sentence, name);
    else
        snprintf(message, sizeof message, "%s: %s (error code %d)", call,
                 *sentence ? sentence : "the program's own error", code);
    /* Where a rank happened to be when another died does not matter. */
    if (class_of_code == WEFT_ERR_PROC_FAILED)
        log_line("%s", message);
    else
        crash_report_error(name ? name : "an error", message);
    bootstrap_abort(class_of_code > 0 && class_of_code <= WEFT_ERR_ABI ? class_of_code
                                                                       : EXIT_FAILURE);
}

static struct errhandler *handler_of(enum object_kind kind, struct object *owner)
{
    if (!owner)
        return kind == OBJECT_FILE ? default_file_errhandler : errhandler_initial();
    if (kind == OBJECT_ERRHANDLER)
        return CONTAINER_OF(owner, struct errhandler, object);
    return *(struct errhandler **)(owner + 1); /* see HOLDS_ERRHANDLER */
}

bool errhandler_is_fatal(const struct errhandler *handler)
{
    return !handler->callback.invoke && handler != &predefined[WEFT_ERRORS_RETURN];
}

/* See errhandler_raise_early. */
static THREAD_LOCAL int raised_error, raised_code;

int errhandler_raise(enum object_kind kind, struct object *owner, const char *call, int error)
{
    if (error < 0 && error == raised_error) {
        raised_error = 0;
        return raised_code;
    }
    if (!owner && kind != OBJECT_FILE) {
        kind = OBJECT_COMM;
        owner =
            object_find(OBJECT_COMM, parameters.errors_to_world ? WEFT_COMM_WORLD : WEFT_COMM_SELF);
    }
    const struct errhandler *handler = handler_of(kind, owner);
    error_code_remember(call, error);
    if (handler->callback.invoke)
        return handler->callback.invoke(handler->callback.function,
                                        kind == OBJECT_ERRHANDLER ? NULL : owner, error);
    if (errhandler_is_fatal(handler))
        abort_job(call, error);
    return error_class(error);
}

void errhandler_raise_early(enum object_kind kind, struct object *owner, int error)
{
    raised_code = errhandler_raise(kind, owner, current_call.name, error);
    raised_error = error;
}

int errhandler_call(enum object_kind kind, struct object *owner, int code)
{
    errhandler_raise(kind, owner, current_call.name, code);
    return 0;
}

int errhandler_create(enum object_kind serves, struct error_callback callback,
                      struct errhandler **handler)
{
    struct errhandler *made = malloc(sizeof *made);
    if (!made)
        return fail_no_memory("an error handler");
    *made = (struct errhandler){.serves = serves, .callback = callback};
    int error = object_register(OBJECT_ERRHANDLER, &made->object);
    if (error)
        free(made);
    else
        *handler = made;
    return error;
}

int errhandler_check(const struct errhandler *handler, enum object_kind kind)
{
    static const char *const prefixes[OBJECT_KINDS] = {[OBJECT_COMM] = "Comm",
                                                       [OBJECT_FILE] = "File",
                                                       [OBJECT_SESSION] = "Session",
                                                       [OBJECT_WINDOW] = "Win"};
    if (object_is_predefined(&handler->object) || handler->serves == kind)
        return 0;
    return fail(WEFT_ERR_ARG,
                "the error handler is from MPI_%s_create_errhandler; make it with "
                "MPI_%s_create_errhandler",
                prefixes[handler->serves], prefixes[kind]);
}

int errhandler_set(enum object_kind kind, struct errhandler **held, struct errhandler *handler)
{
    TRY(errhandler_check(handler, kind));
    errhandler_retain(handler);
    errhandler_release(*held);
    *held = handler;
    return 0;
}

void errhandler_release(struct errhandler *handler)
{
    if (!object_is_predefined(&handler->object) && --handler->object.references == 0) {
        object_unregister(OBJECT_ERRHANDLER, &handler->object);
        free(handler);
    }
}
