#include "base/error.h"
#include "base/log.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/host_table.h"
#include "bootstrap/line_buffering.h"
#include "bootstrap/method.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

struct this_job this_job;
struct bootstrap_state bootstrap_state = {.descriptor = -1};

static const struct bootstrap_method *method; /* NULL until bootstrap_start has succeeded */

static void forget_launcher(void)
{
    if (bootstrap_state.descriptor >= 0)
        close(bootstrap_state.descriptor);
    host_table_close();
    free(bootstrap_state.host_of);
    bootstrap_state = (struct bootstrap_state){.descriptor = -1};
}

void bootstrap_raise_file_limit(int count)
{
    struct rlimit limit;
    rlim_t wanted = 512 + 4 * (rlim_t)count;
    if (count > 1 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < wanted) {
        limit.rlim_cur = MIN(wanted + limit.rlim_cur, limit.rlim_max);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int start_with(const struct bootstrap_method *candidate)
{
    bool taken = false;
    int error = candidate->start(&taken);
    if (error || taken)
        forget_launcher();
    else
        method = candidate;
    return error;
}

/* Copies that each took itself for the whole job would give wrong answers in silence. */
static int refuse_copies(const char *variable, const char *advice)
{
    const char *count = getenv(variable);
    if (!count || strtol(count, NULL, 10) <= 1)
        return 0;
    return fail(WEFT_ERR_OTHER,
                "this is one of %.20s copies (%s) from a launcher that Weft cannot talk to; %s, or "
                "unset %s to run them as separate jobs of one",
                count, variable, advice, variable);
}

/* The innermost launcher counts. The native one removes the variables of those around it, so any
 * that are here come from one inside it. */
static int join_launcher(void)
{
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE",
                                        "MPIRUN_NPROCS"};
    const char *pmi = getenv("PMI_FD"), *pmix = getenv("PMIX_NAMESPACE");
    if (pmi && !is_native_pmi_descriptor(pmi))
        return start_with(&bootstrap_pmi);
    if (pmix && strcmp(pmix, NATIVE_PMIX_NAMESPACE) != 0)
        return start_with(&bootstrap_pmix);
    TRY(refuse_copies("SLURM_STEP_NUM_TASKS", "give srun --mpi=pmix or --mpi=pmi2"));
    if (getenv("PMI_PORT"))
        return fail(WEFT_ERR_OTHER, "the launcher offers PMI on a port (PMI_PORT), which Weft "
                                    "cannot talk to; leave out -pmi-port, or use Weft's mpiexec");
    /* A user who unsets only CONTACT_VARIABLE, and so leaves PMI_FD, wants a singleton. */
    if (!pmi && !getenv(CONTACT_VARIABLE))
        contact_restore();
    if (getenv(CONTACT_VARIABLE))
        return start_with(&bootstrap_native);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        TRY(refuse_copies(sizes[i], "start them with Weft's mpiexec"));
    return 0;
}

int bootstrap_start(void)
{
    if (method)
        return 0;
    line_buffering_for_python();
    TRY(join_launcher());
    if (!method)
        TRY(start_with(&bootstrap_singleton));
    bootstrap_raise_file_limit(this_job.size);
    return 0;
}

int bootstrap_host_of(int rank)
{
    assert(rank >= 0 && (!bootstrap_state.host_of || rank < this_job.size));
    return bootstrap_state.host_of ? bootstrap_state.host_of[rank] : 0;
}

int bootstrap_publish(const void *address, size_t size)
{
    assert(method);
    if (size > PUBLISHED_ADDRESS_LIMIT)
        return fail(WEFT_ERR_INTERN,
                    "this process's addresses take %zu bytes, and %d are allowed; use fewer "
                    "network interfaces",
                    size, PUBLISHED_ADDRESS_LIMIT);
    this_job.all_published = method != &bootstrap_native;
    return method->publish(address, size);
}

int bootstrap_lookup(int rank, uint8_t address[PUBLISHED_ADDRESS_LIMIT], size_t *size, bool *found)
{
    assert(rank >= 0 && rank < this_job.size);
    return method->lookup(rank, address, size, found);
}

int bootstrap_barrier_enter(void)
{
    bootstrap_state.in_barrier = true;
    this_job.barriers++;
    return method->barrier_enter();
}

bool bootstrap_barrier_passed(void)
{
    if (bootstrap_state.in_barrier)
        bootstrap_poll();
    return !bootstrap_state.in_barrier;
}

bool bootstrap_can_relay(void)
{
    return method == &bootstrap_native;
}

int bootstrap_descriptor(void)
{
    return bootstrap_state.descriptor;
}

bool bootstrap_poll(void)
{
    return method && method->poll && method->poll();
}

void bootstrap_set_finalized(bool finalized)
{
    if (method->set_finalized)
        method->set_finalized(finalized);
}

bool bootstrap_send_check_report(uint64_t key, const char *text)
{
    if (method == &bootstrap_native)
        native_send_check_report(key, text);
    return method == &bootstrap_native;
}

void bootstrap_share_profile(int descriptor)
{
    if (method == &bootstrap_native)
        native_share_profile(descriptor);
}

bool bootstrap_send_warning(const char *topic, const char *text)
{
    if (method == &bootstrap_native)
        native_send_warning(topic, text);
    return method == &bootstrap_native;
}

static _Noreturn void end_job(int status, bool deadlocked)
{
    /* Only eight bits reach the parent, and a failure must not look like success. */
    status = status != 0 && (status & 0xff) == 0 ? 1 : status & 0xff;
    fflush(stdout);
    fflush(stderr);
    if (deadlocked && method == &bootstrap_native)
        native_send_deadlock();
    else if (method && method->abort)
        method->abort(status);
    _exit(status);
}

void bootstrap_abort(int status)
{
    end_job(status, false);
}

void bootstrap_end_deadlocked(void)
{
    end_job(EXIT_FAILURE, true);
}

bool bootstrap_send(int descriptor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(descriptor, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += sent;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool bootstrap_readable(int descriptor)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0) > 0;
}

void bootstrap_launcher_lost(void)
{
    log_line("the connection to the launcher is lost, so this process ends; see the launcher's "
             "messages for the cause");
    _exit(EXIT_FAILURE);
}
