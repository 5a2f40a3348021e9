/* The world model: MPI_Init, MPI_Finalize and the calls that query their state. */
#include "comm/construct.h"
#include "dpm/spawn.h"
#include "init/calls.h"
#include "init/info_env.h"
#include "init/runtime.h"
#include "objects/attribute.h"
#include "p2p/modes/buffered.h"
#include "tools/deadlock/deadlock.h"
#include "tools/profile/profile.h"

#include <pthread.h>

static _Atomic enum { NOT_INITIALIZED, RUNNING, FINALIZING, FINALIZED } stage;
static struct comm *world, *self;
static pthread_t main_thread;
static int thread_level = WEFT_THREAD_MULTIPLE; /* which is what holds with sessions alone */

static void release_predefined(struct comm **comm)
{
    if (!*comm)
        return;
    object_unregister(OBJECT_COMM, &(*comm)->object); /* even if a forgotten request holds it */
    comm_release(*comm);
    *comm = NULL;
}

static int create_world(int required)
{
    TRY(comm_predefine(WEFT_COMM_WORLD, &world));
    TRY(comm_predefine(WEFT_COMM_SELF, &self));
    TRY(info_env_fill(required));
    return parent_connect(world);
}

int weft_init_thread(int required, int *provided)
{
    if (stage == FINALIZED)
        return fail(WEFT_ERR_OTHER, "MPI cannot be initialized again after MPI_Finalize; use "
                                    "MPI_Session_init to start and stop it more than once");
    if (stage != NOT_INITIALIZED)
        return fail(WEFT_ERR_OTHER, "MPI is initialized already; ask MPI_Initialized first");
    TRY(runtime_acquire_for_world(required));
    int error = create_world(required);
    if (error) {
        release_predefined(&self);
        release_predefined(&world);
        runtime_release();
        return error;
    }
    main_thread = pthread_self();
    *provided = thread_level = required;
    stage = RUNNING;
    return 0;
}

int weft_init(void)
{
    int provided;
    return weft_init_thread(WEFT_THREAD_SINGLE, &provided);
}

int weft_finalize(void)
{
    if (stage != RUNNING)
        return fail(WEFT_ERR_OTHER, stage == NOT_INITIALIZED
                                        ? "MPI_Init was not called; end a session with "
                                          "MPI_Session_finalize"
                                        : "it has been called before; ask MPI_Finalized first");
    stage = FINALIZING;
    int error = attributes_discard(ATTRIBUTES_OF(OBJECT_COMM, self));
    KEEP_FIRST(error, attributes_discard(ATTRIBUTES_OF(OBJECT_COMM, world)));
    KEEP_FIRST(error, unless_ft_error(parent_finalize()));
    KEEP_FIRST(error, runtime_finish(NULL));
    buffered_detach(self);
    buffered_detach(world);
    KEEP_FIRST(error, profile_final_barrier());
    deadlock_finalize();
    if (!error) /* otherwise its handler has yet to be called */
        release_predefined(&self);
    release_predefined(&world);
    KEEP_FIRST(error, runtime_release());
    stage = FINALIZED;
    return error;
}

int weft_initialized(bool *flag)
{
    *flag = stage != NOT_INITIALIZED;
    return 0;
}

int weft_finalized(bool *flag)
{
    *flag = stage == FINALIZED;
    return 0;
}

int weft_query_thread(int *provided)
{
    *provided = thread_level;
    return 0;
}

int weft_is_thread_main(bool *flag)
{
    *flag = stage != NOT_INITIALIZED && pthread_equal(main_thread, pthread_self());
    return 0;
}
