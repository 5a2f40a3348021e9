#include "init/runtime.h"

#include "datatype/attributes.h"
#include "diagnostics/current_call.h"
#include "diagnostics/instrumentation.h"
#include "init/layers.h"
#include "init/process.h"
#include "init/setup_report.h"
#include "p2p/engine.h"
#include "p2p/job_barrier.h"
#include "p2p/modes/buffered.h"
#include "progress/global_lock.h"
#include "tools/check/threads.h"
#include "tools/deadlock/deadlock.h"

#include <assert.h>
#include <sched.h>

static int uses;
static bool is_releasing; /* which lets go of the lock while the progress thread ends */

static void stop(void)
{
    mpi_is_running = fast_path_enabled = false;
    layers_stop();
}

static void release_engine(void)
{
    is_releasing = true;
    engine_release();
    is_releasing = false;
}

static int start(void)
{
    TRY(layers_start());
    mpi_is_running = true;
    fast_path_enabled = !instrumentation;
    return 0;
}

static int acquire(int thread_level, bool with_job)
{
    while (is_releasing) {
        global_unlock();
        sched_yield();
        global_lock();
    }
    TRY(process_setup());
    TRY(engine_acquire(thread_level, with_job));
    setup_report_print();
    deadlock_note_thread_level(thread_level);
    check_note_thread_level(thread_level);
    int error = uses == 0 ? start() : 0;
    if (error) {
        stop();
        release_engine();
        return error;
    }
    uses++;
    return 0;
}

int runtime_acquire_for_world(int thread_level)
{
    TRY(acquire(thread_level, true));
    int error = job_join_wait();
    if (error)
        runtime_release();
    return error;
}

int runtime_acquire_for_session(int thread_level)
{
    return acquire(thread_level, false);
}

int runtime_finish(struct session *session)
{
    int error = layers_finalize(session);
    if (error && session)
        return error;
    engine_stop_receiving();
    buffered_detach(session);
    engine_drain();
    return error;
}

int runtime_release(void)
{
    assert(uses > 0);
    int error = uses == 1 ? datatype_discard_predefined_attributes() : 0;
    if (--uses == 0)
        stop();
    release_engine();
    return error;
}

const char *thread_level_name(int level)
{
    switch (level) {
    case WEFT_THREAD_SINGLE:
        return "MPI_THREAD_SINGLE";
    case WEFT_THREAD_FUNNELED:
        return "MPI_THREAD_FUNNELED";
    case WEFT_THREAD_SERIALIZED:
        return "MPI_THREAD_SERIALIZED";
    default:
        return "MPI_THREAD_MULTIPLE";
    }
}
