/* One-sided calls. Most that lack an epoch are errors anyway, to which this adds the source line.
 * But a fence opens an epoch only if another follows, which is not known until later. */
#include "bootstrap/bootstrap.h"
#include "datatype/signature_hash.h"
#include "rma/window.h"
#include "tools/check/internal.h"

#include <stdlib.h>
#include <string.h>

/* By the window's index: an access that only a later fence can make right, or NULL. MPI_Win_free
 * clears the entry, so a window that reuses the index starts without one. */
static const struct check_site **unfenced;
static uint32_t unfenced_count;

/* Without memory, the access goes unchecked. */
static void remember_unfenced(const struct window *window)
{
    if (window->object.index >= unfenced_count) {
        uint32_t count = object_tables[OBJECT_WINDOW].capacity;
        const struct check_site **larger = reallocarray(unfenced, count, sizeof(void *));
        if (!larger)
            return;
        memset(larger + unfenced_count, 0, (count - unfenced_count) * sizeof(void *));
        unfenced = larger;
        unfenced_count = count;
    }
    unfenced[window->object.index] = site_here();
}

/* Returns the window's entry, and clears it. */
static const struct check_site *take_unfenced(const struct window *window)
{
    if (window->object.index >= unfenced_count)
        return NULL;
    const struct check_site *site = unfenced[window->object.index];
    unfenced[window->object.index] = NULL;
    return site;
}

static int process_of(const struct window *window, int rank)
{
    return group_process(window->comm->group, rank);
}

static void check_epoch(const struct window *window, int rank, bool has_request)
{
    enum rma_epoch epoch = window_known_peer(window, rank)->epoch;
    if (epoch == EPOCH_NONE)
        remember_unfenced(window);
    struct check_diagnostic diagnostic;
    if (has_request && (epoch == EPOCH_NONE || epoch == EPOCH_STARTED) &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_EPOCHS, &site_here()->location, NULL))
        diagnostic_report(
            &diagnostic,
            "rank %d's %s accesses rank %d without a lock, which calls that give a "
            "request need; call MPI_Win_lock first, or use the form without a request",
            this_job.rank, diagnostic.here, process_of(window, rank));
}

/* Data goes from one buffer to the other, which may be the longer. */
static void check_types(int64_t count, struct datatype *from, struct datatype *to)
{
    struct signature_unit unit = signature_unit_of(from);
    struct check_diagnostic diagnostic;
    char from_text[SIGNATURE_TEXT_SIZE], to_text[SIGNATURE_TEXT_SIZE];
    if (!signature_matches(&unit, to, count * from->size) &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_TYPES, &site_here()->location, NULL))
        diagnostic_report(
            &diagnostic,
            "rank %d's %s moves %s into a buffer of %s; give the origin and the target "
            "the same basic types in the same order",
            this_job.rank, diagnostic.here, signature_unit_describe(from, from_text),
            signature_unit_describe(to, to_text));
}

void epochs_check_access(const struct checked_access *access)
{
    check_epoch(access->window, access->rank, access->request != NULL);
    if (access->result.type)
        check_types(access->target.count, access->target.type, access->result.type);
    else
        check_types(access->origin.count, access->origin.type, access->target.type);
}

static void report_unfenced(const struct check_site *site, const char *fault)
{
    struct check_diagnostic diagnostic;
    char later[LOCATION_TEXT_SIZE];
    if (site && diagnostic_begin(&diagnostic, DIAGNOSTIC_EPOCHS, &site->location, NULL))
        diagnostic_report(&diagnostic,
                          "rank %d's %s is outside any epoch: it follows a fence, but its %s %s",
                          this_job.rank, diagnostic.here,
                          call_location_describe(&site_here()->location, later), fault);
}

void check_fence(struct window *window, int assertions)
{
    const struct check_site *site = take_unfenced(window);
    if (assertions & WEFT_MODE_NOPRECEDE)
        report_unfenced(site, "asserts that it ends no epoch; leave out MPI_MODE_NOPRECEDE");
}

void check_no_fence_epoch(struct window *window)
{
    report_unfenced(take_unfenced(window),
                    "comes before the next; end the epoch with MPI_Win_fence");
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
