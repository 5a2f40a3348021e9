/* One-sided calls. Most that lack an epoch are errors anyway, to which this adds the source line.
 * But a fence opens an epoch only if another follows, which is not known until later. */
#include "bootstrap/bootstrap.h"
#include "datatype/signature_hash.h"
#include "rma/window.h"
#include "tools/check/internal.h"

static int process_of(const struct window *window, int rank)
{
    return group_process(window->comm->group, rank);
}

void check_access(struct window *window, int rank, bool has_request)
{
    if (rank == WEFT_PROC_NULL)
        return;
    enum epoch epoch = window->members[rank].epoch;
    if (epoch == EPOCH_NONE)
        window->unfenced = site_here();
    struct check_diagnostic diagnostic;
    if (has_request && (epoch == EPOCH_NONE || epoch == EPOCH_STARTED) &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_EPOCHS, &site_here()->location, NULL))
        diagnostic_report(
            &diagnostic,
            "rank %d's %s accesses rank %d without a lock, which calls that give a "
            "request need; call MPI_Win_lock first, or use the form without a request",
            this_job.rank, diagnostic.here, process_of(window, rank));
}

void check_access_types(int rank, int64_t count, struct datatype *from, struct datatype *to)
{
    struct unit unit = unit_of(from);
    struct check_diagnostic diagnostic;
    char from_text[UNIT_TEXT_SIZE], to_text[UNIT_TEXT_SIZE];
    if (rank != WEFT_PROC_NULL && !signature_agrees(&unit, to, count * from->size) &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_TYPES, &site_here()->location, NULL))
        diagnostic_report(
            &diagnostic,
            "rank %d's %s moves %s into a buffer of %s; give the origin and the target "
            "the same basic types in the same order",
            this_job.rank, diagnostic.here, unit_describe(from, from_text),
            unit_describe(to, to_text));
}

static void report_unfenced(const struct window *window, const char *fault)
{
    struct check_diagnostic diagnostic;
    char later[LOCATION_TEXT_SIZE];
    if (window->unfenced &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_EPOCHS, &window->unfenced->location, NULL))
        diagnostic_report(&diagnostic,
                          "rank %d's %s is outside any epoch: it follows a fence, but its %s %s",
                          this_job.rank, diagnostic.here,
                          call_location_describe(&site_here()->location, later), fault);
}

void check_fence(struct window *window, int assertions)
{
    if (assertions & WEFT_MODE_NOPRECEDE)
        report_unfenced(window, "asserts that it ends no epoch; leave out MPI_MODE_NOPRECEDE");
    window->unfenced = NULL;
}

void check_no_fence_epoch(struct window *window)
{
    report_unfenced(window, "comes before the next; end the epoch with MPI_Win_fence");
    window->unfenced = NULL;
}

void check_report_epoch_error(int error)
{
    struct check_diagnostic diagnostic;
    if (error_class(error) != WEFT_ERR_RMA_SYNC ||
        !diagnostic_begin(&diagnostic, DIAGNOSTIC_EPOCHS, &site_here()->location, NULL))
        return;
    char detail[ERROR_DETAIL_SIZE];
    error_detail(error, detail);
    diagnostic_report(&diagnostic, "rank %d's %s is outside the epoch that it needs: %s",
                      this_job.rank, diagnostic.here, detail);
}
