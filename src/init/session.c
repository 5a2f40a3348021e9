/* Sessions and their process sets. */
#include "bootstrap/bootstrap.h"
#include "init/calls.h"
#include "init/runtime.h"
#include "objects/group.h"
#include "objects/memory_kinds.h"

#include <stdio.h>
#include <string.h>

static const char *const psets[] = {PSET_WORLD, PSET_SELF};

static int find_thread_level(const struct info *info, int *level)
{
    static const int levels[] = {WEFT_THREAD_MULTIPLE, WEFT_THREAD_SERIALIZED, WEFT_THREAD_FUNNELED,
                                 WEFT_THREAD_SINGLE};
    const char *requested = info_get(info, "thread_level");
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        *level = levels[i];
        if (!requested || info_is(info, "thread_level", thread_level_name(*level)))
            return 0;
    }
    return fail(WEFT_ERR_INFO_VALUE,
                "thread_level is \"%.100s\"; use MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, "
                "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
                requested);
}

static void release_handle(struct session *session)
{
    object_unregister(OBJECT_SESSION, &session->object);
    errhandler_release(session->errhandler);
    session_release(session);
}

int weft_session_init(struct info *info, struct errhandler *errhandler, struct session **session)
{
    TRY(errhandler_check(errhandler, OBJECT_SESSION));
    int thread_level;
    TRY(find_thread_level(info, &thread_level));
    const char *kinds = info_get(info, MEMORY_KINDS_KEY);
    size_t kinds_size = kinds ? strlen(kinds) + 1 : 0;
    struct session *made = malloc(sizeof *made + kinds_size);
    if (!made)
        return fail_no_memory("a session");
    int error = object_register(OBJECT_SESSION, &made->object);
    if (error) {
        free(made);
        return error;
    }
    made->errhandler = errhandler_retain(errhandler);
    made->thread_level = thread_level;
    made->memory_kinds = kinds ? memcpy(made + 1, kinds, kinds_size) : NULL;
    /* The engine starts only once, and a later session may ask for more than this one. */
    error = runtime_acquire_for_session(WEFT_THREAD_MULTIPLE);
    if (error)
        release_handle(made);
    else
        *session = made;
    return error;
}

int weft_session_finalize(struct session **session)
{
    TRY(runtime_finish(*session));
    release_handle(*session);
    *session = NULL;
    return runtime_release();
}

int weft_session_get_info(struct session *session, struct info **info_used)
{
    TRY(info_create(info_used));
    int error = info_set(*info_used, "thread_level", thread_level_name(session->thread_level));
    if (!error)
        error = memory_kinds_describe_session(*info_used, session);
    return info_finish(info_used, error);
}

int weft_session_get_num_psets(int *npset_names)
{
    *npset_names = COUNT_OF(psets);
    return 0;
}

int weft_session_get_nth_pset(int n, int *pset_len, char *pset_name)
{
    if (n < 0 || n >= (int)COUNT_OF(psets))
        return fail(WEFT_ERR_ARG, "n is %d, but must be from 0 to %zu", n, COUNT_OF(psets) - 1);
    if (*pset_len < 0)
        return fail(WEFT_ERR_ARG, "pset_len is %d, but must not be negative", *pset_len);
    if (*pset_len > 0 && !pset_name)
        return fail(WEFT_ERR_ARG, "pset_name is a null pointer, which needs a pset_len of 0");
    *pset_len = snprintf(pset_name, *pset_len, "%s", psets[n]) + 1;
    return 0;
}

static int find_pset(const char *name, int *first, int *size)
{
    bool world = strcasecmp(name, PSET_WORLD) == 0;
    if (!world && strcasecmp(name, PSET_SELF) != 0)
        return fail(WEFT_ERR_ARG, "there is no process set \"%.200s\"; use %s or %s", name,
                    PSET_WORLD, PSET_SELF);
    *first = world ? 0 : this_job.rank;
    *size = world ? this_job.size : 1;
    return 0;
}

int weft_session_get_pset_info(const char *pset_name, struct info **info)
{
    int first, size;
    TRY(find_pset(pset_name, &first, &size));
    TRY(info_create(info));
    return info_finish(info, info_set_number(*info, "mpi_size", size));
}

int weft_group_from_session_pset(struct session *session, const char *pset_name,
                                 struct group **newgroup)
{
    int first, size;
    TRY(find_pset(pset_name, &first, &size));
    return group_from_range(first, 1, size, session, newgroup);
}

int weft_session_create_errhandler(struct error_callback session_errhandler_fn,
                                   struct errhandler **errhandler)
{
    return errhandler_create(OBJECT_SESSION, session_errhandler_fn, errhandler);
}

int weft_session_set_errhandler(struct session *session, struct errhandler *errhandler)
{
    return errhandler_set(OBJECT_SESSION, &session->errhandler, errhandler);
}

int weft_session_get_errhandler(struct session *session, struct errhandler **errhandler)
{
    *errhandler = errhandler_retain(session->errhandler);
    return 0;
}

int weft_session_call_errhandler(struct session *session, int errorcode)
{
    return errhandler_call(OBJECT_SESSION, &session->object, errorcode);
}
