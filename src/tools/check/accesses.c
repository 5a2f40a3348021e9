/* Hands one-sided calls, and the calls that complete them, to the checks that follow them. */
#include "tools/check/buffers.h"
#include "tools/check/conflicts.h"
#include "tools/check/internal.h"
#include "tools/check/origin_buffers.h"

void check_access_start(const struct checked_access *access)
{
    if (access->rank == WEFT_PROC_NULL)
        return;
    struct check_site *site = site_here();
    buffer_check(site, &access->origin, BUFFER_READ);
    buffer_check(site, &access->result, BUFFER_WRITTEN);
    if (access->origin.type && UNLIKELY(!access->target.type->contiguous))
        buffer_check(site, &access->target, BUFFER_AT_TARGET);
}

void check_access_end(const struct checked_access *access)
{
    if (access->rank == WEFT_PROC_NULL)
        return;
    epochs_check_access(access);
    struct check_site *site = site_here();
    bool is_due = is_sampled(&site->calls);
    origin_buffers_add(access, site, is_due);
    if (is_due && diagnostic_is_wanted(DIAGNOSTIC_CONFLICTS))
        conflicts_add(access, site);
    /* Waiting for the request may order it, and earlier accumulates, before what follows. */
    if (access->request)
        conflicts_complete(access->window, access->rank);
}

void check_completion_begin(const struct window *window, int rank)
{
    origin_buffers_begin_completion(window, rank);
    conflicts_complete(window, rank);
}

void check_completion_end(const struct window *window, int error)
{
    origin_buffers_end_completion(window, error);
}

void check_window_free(const struct window *window)
{
    check_memory_withdrawn(window, NULL);
    origin_buffers_forget(window);
    conflicts_complete(window, WEFT_ANY_SOURCE);
}
