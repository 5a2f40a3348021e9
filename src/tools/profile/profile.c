/* Starting a profile, and saving it. */
#include "tools/profile/profile.h"

#include "base/error.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/liveness.h"
#include "bootstrap/spawn_protocol.h"
#include "diagnostics/current_call.h"
#include "diagnostics/instrumentation.h"
#include "diagnostics/profile/documents.h"
#include "p2p/engine.h"
#include "progress/global_lock.h"
#include "tools/profile/call_timer.h"
#include "tools/profile/gather.h"
#include "tools/profile/timeline.h"
#include "tools/profile/traffic.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A spawned job inherits the path, and must not replace its parent's file. */
static int choose_path(const char *wanted, const char *what, char chosen[PATH_MAX])
{
    if (!*wanted)
        return 0;
    char own[PATH_MAX], *absolute;
    if (getenv(PARENT_VARIABLE)) {
        const char *dot = strrchr(basename(wanted), '.');
        int stem = (int)(dot ? (size_t)(dot - wanted) : strlen(wanted));
        snprintf(own, sizeof own, "%.*s.%08" PRIx32 "%s", stem, wanted, (uint32_t)this_job.id,
                 wanted + stem);
        wanted = own;
    }
    TRY(output_file_check(wanted, what, &absolute));
    bool fits = snprintf(chosen, PATH_MAX, "%s", absolute) < PATH_MAX;
    free(absolute);
    return fits ? 0 : fail(WEFT_ERR_BAD_FILE, "the %s's path is too long; give another", what);
}

static int make_request(struct profile_request *request)
{
    snprintf(request->program, sizeof request->program, "%s", program_invocation_short_name);
    TRY(choose_path(parameters.profile, "profile", request->page));
    TRY(choose_path(parameters.trace, "trace", request->trace));
    if (*request->page && strcmp(request->page, request->trace) == 0)
        return fail(WEFT_ERR_BAD_FILE,
                    "the profile and the trace would both go to '%s'; give "
                    "each a file of its own",
                    request->page);
    return 0;
}

static int profile_whole_job(const struct profile_writer *writer)
{
    struct job_profile *profile;
    TRY(job_profile_create(this_job.size, 0, this_job.size, &profile));
    profile->host_count = this_job.host_count;
    profile_documents_write(writer, profile);
    job_profile_destroy(profile);
    return 0;
}

/* No rank goes on before the files are written, since its crash or exit status could end the job.
 * Where the job outlives its ranks, one may have given up meanwhile and would not come. */
static int deliver(const struct profile_writer *writer)
{
    TRY(this_job.rank == 0 ? profile_whole_job(writer) : profile_gather_send());
    own_record->is_delivered = this_job.rank == 0;
    if (!this_job.fault_tolerant)
        TRY(engine_barrier());
    own_record->is_delivered = true;
    return 0;
}

/* The program's results do not depend on its profile, so a failure here is only reported. */
static void finish(void)
{
    struct profile_writer writer = {&own_record->job, this_job.id, profile_gather_receive,
                                    log_line};
    instrumentation &= ~(unsigned)INSTRUMENT_PROFILE;
    call_timer_stop();
    /* A rank that keeps no profile has left. Only the launcher would notice, and only in this. */
    int error = engine_barrier();
    /* Only the launcher has the records of the dead. */
    if (!error && liveness.dead_count == 0)
        error = deliver(&writer);
    if (error)
        profile_report_failure(&writer, error);
    engine_drain();
}

int profile_final_barrier(void)
{
    if (!(instrumentation & INSTRUMENT_PROFILE))
        return engine_barrier();
    struct timed_call call;
    call_timer_begin(&call);
    int error = engine_barrier();
    call_timer_end(&call);
    if (!error)
        finish();
    return error;
}

/* With sessions alone there is no MPI_Finalize, and another session may begin until the exit. */
static void finish_at_exit(int status, void *unused)
{
    (void)unused;
    if (status != 0 || mpi_is_running || !(instrumentation & INSTRUMENT_PROFILE))
        return;
    current_call = (struct mpi_call){.name = "exit"};
    global_lock();
    if (engine_acquire(WEFT_THREAD_SINGLE, false) == 0) {
        profile_final_barrier();
        engine_release();
    }
    global_unlock();
}

/* A forked child would write to its parent's record. */
static void stop_in_child(void)
{
    instrumentation &= ~(unsigned)INSTRUMENT_PROFILE;
}

int profile_start(void)
{
    if (own_record || (!*parameters.profile && !*parameters.trace))
        return 0;
    struct profile_request request = {"", "", ""};
    if (this_job.rank == 0)
        TRY(make_request(&request));
    int64_t events =
        *parameters.trace ? MAX(parameters.trace_events / this_job.size, FEWEST_EVENTS) : 0;
    int descriptor;
    TRY(traffic_start());
    TRY(call_timer_create());
    TRY(rank_record_create(events, &descriptor));
    own_record->job = request;
    gethostname(own_record->summary.host, HOST_NAME_SIZE - 1);
    timeline_start(own_record->events, events);
    call_timer_start();
    if (descriptor >= 0)
        bootstrap_share_profile(descriptor);
    pthread_atfork(NULL, NULL, stop_in_child);
    on_exit(finish_at_exit, NULL);
    instrumentation |= INSTRUMENT_PROFILE;
    return 0;
}
