#include "base/error.h"
#include "base/log.h"
#include "boot/buffering.h"
#include "boot/contact.h"
#include "boot/method.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

struct boot_job boot_job;
struct boot_state boot_state = {.descriptor = -1};

static const struct boot_method *method; /* NULL until boot_start has succeeded */

static void forget_launcher(void)
{
    if (boot_state.descriptor >= 0)
        close(boot_state.descriptor);
    free(boot_state.host_of);
    boot_state = (struct boot_state){.descriptor = -1};
}

void boot_make_room_for_peers(int count)
{
    struct rlimit limit;
    rlim_t wanted = 512 + 4 * (rlim_t)count;
    if (count > 1 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < wanted) {
        limit.rlim_cur = MIN(wanted + limit.rlim_cur, limit.rlim_max);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int start_with(const struct boot_method *candidate)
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

/* The innermost launcher counts. Weft's own removes the marks of those around it, so any that are
 * here come from one inside it. */
static int join_launcher(void)
{
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE",
                                        "MPIRUN_NPROCS"};
    const char *pmi = getenv("PMI_FD"), *pmix = getenv("PMIX_NAMESPACE");
    if (pmi && !contact_is_own_pmi(pmi))
        return start_with(&boot_pmi);
    if (pmix && strcmp(pmix, OWN_PMIX_NAMESPACE) != 0)
        return start_with(&boot_pmix);
    TRY(refuse_copies("SLURM_STEP_NUM_TASKS", "give srun --mpi=pmix or --mpi=pmi2"));
    if (getenv("PMI_PORT"))
        return fail(WEFT_ERR_OTHER, "the launcher offers PMI on a port (PMI_PORT), which Weft "
                                    "cannot talk to; leave out -pmi-port, or use Weft's mpiexec");
    if (getenv(CONTACT_VARIABLE))
        return start_with(&boot_own);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        TRY(refuse_copies(sizes[i], "start them with Weft's mpiexec"));
    return 0;
}

int boot_start(void)
{
    if (method)
        return 0;
    buffering_by_line_in_python();
    TRY(join_launcher());
    if (!method)
        TRY(start_with(&boot_single));
    boot_make_room_for_peers(boot_job.size);
    return 0;
}

int boot_host_of(int rank)
{
    return boot_state.host_of ? boot_state.host_of[rank] : 0;
}

int boot_publish(const void *card, size_t size, bool with_job)
{
    if (size > BOOT_CARD_LIMIT)
        return fail(WEFT_ERR_INTERN,
                    "this process's addresses take %zu bytes, and %d are allowed; use fewer "
                    "network interfaces",
                    size, BOOT_CARD_LIMIT);
    boot_job.all_published = with_job || method != &boot_own;
    return method->publish(card, size);
}

int boot_fetch(int rank, uint8_t card[BOOT_CARD_LIMIT], size_t *size)
{
    return method->fetch(rank, card, size);
}

int boot_barrier_enter(void)
{
    boot_state.in_barrier = true;
    boot_job.barriers++;
    return method->barrier_enter();
}

bool boot_barrier_passed(void)
{
    if (boot_state.in_barrier)
        boot_poll();
    return !boot_state.in_barrier;
}

bool boot_can_relay(void)
{
    return method == &boot_own;
}

int boot_descriptor(void)
{
    return boot_state.descriptor;
}

bool boot_poll(void)
{
    return method && method->poll && method->poll();
}

void boot_set_finalized(bool finalized)
{
    if (method->set_finalized)
        method->set_finalized(finalized);
}

bool boot_tell_finding(uint64_t key, const char *text)
{
    if (method == &boot_own)
        own_tell_finding(key, text);
    return method == &boot_own;
}

static _Noreturn void end_job(int status, bool deadlocked)
{
    /* Only eight bits reach the parent, and a failure must not look like success. */
    status = status != 0 && (status & 0xff) == 0 ? 1 : status & 0xff;
    fflush(stdout);
    fflush(stderr);
    if (deadlocked && method == &boot_own)
        own_tell_deadlock();
    else if (method && method->abort)
        method->abort(status);
    _exit(status);
}

void boot_abort(int status)
{
    end_job(status, false);
}

void boot_end_deadlocked(void)
{
    end_job(EXIT_FAILURE, true);
}

bool boot_send(int descriptor, const void *bytes, size_t size)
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

bool boot_readable(int descriptor)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0) > 0;
}

void boot_orphaned(void)
{
    log_line("the connection to the launcher is lost, so this process ends; see the launcher's "
             "messages for the cause");
    _exit(EXIT_FAILURE);
}
