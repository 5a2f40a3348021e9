#include "tools/check/threads.h"

#include "base/constants.h"
#include "bootstrap/bootstrap.h"
#include "tools/check/diagnostic.h"

THREAD_LOCAL bool thread_is_unrestricted;

static int thread_level = WEFT_THREAD_SINGLE;
static THREAD_LOCAL bool is_main_thread;

/* Under MPI_THREAD_SERIALIZED. A callback may call MPI in turn, so calls nest. */
static THREAD_LOCAL int depth;
static int threads_in_mpi;
static const struct check_site *latest_entry;

static struct list collectives = LIST_EMPTY(collectives);

void check_note_thread_level(int level)
{
    thread_level = MAX(thread_level, level);
    is_main_thread = true; /* a session has the highest level, so it does not matter there */
}

static COLD void report_other_thread(void)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_THREADS, &site_here()->location, NULL))
        diagnostic_report(&diagnostic,
                          "rank %d's %s is called by another thread than the one that started MPI, "
                          "which %s does not allow; ask MPI_Init_thread for MPI_THREAD_SERIALIZED "
                          "or MPI_THREAD_MULTIPLE",
                          this_job.rank, diagnostic.here,
                          thread_level == WEFT_THREAD_SINGLE ? "MPI_THREAD_SINGLE"
                                                             : "MPI_THREAD_FUNNELED");
}

static COLD void report_two_calls(void)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_THREADS, &site_here()->location,
                         &latest_entry->location))
        diagnostic_report(&diagnostic,
                          "rank %d's %s is called while another thread is in %s, which "
                          "MPI_THREAD_SERIALIZED does not allow; ask MPI_Init_thread for "
                          "MPI_THREAD_MULTIPLE, or let the threads take turns",
                          this_job.rank, diagnostic.here, diagnostic.there);
}

void check_restricted_call_begin(void)
{
    if (thread_level != WEFT_THREAD_SERIALIZED) {
        thread_is_unrestricted = thread_level == WEFT_THREAD_MULTIPLE || is_main_thread;
        if (!thread_is_unrestricted)
            report_other_thread();
    } else if (depth++ == 0) {
        if (threads_in_mpi++ > 0)
            report_two_calls();
        else
            latest_entry = site_here();
    }
}

void check_restricted_call_end(void)
{
    if (depth > 0 && --depth == 0)
        threads_in_mpi--;
}

static COLD void report_two_collectives(const struct running_collective *call,
                                        const struct running_collective *other)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_THREADS, &call->site->location,
                         &other->site->location))
        diagnostic_report(&diagnostic,
                          "rank %d's %s is called while another thread is in %s on the same "
                          "communicator or window, so ranks may disagree on their order; let the "
                          "threads take turns, or give each its own from MPI_Comm_dup",
                          this_job.rank, diagnostic.here, diagnostic.there);
}

void check_collective_begin(struct running_collective *call, const void *object)
{
    call->object = thread_level == WEFT_THREAD_MULTIPLE ? object : NULL;
    if (!call->object)
        return;
    call->thread = &depth;
    call->site = site_here();
    LIST_FOR_EACH (link, &collectives) {
        const struct running_collective *other =
            CONTAINER_OF(link, struct running_collective, link);
        if (UNLIKELY(other->object == object && other->thread != call->thread))
            report_two_collectives(call, other);
    }
    list_append(&collectives, &call->link);
}
