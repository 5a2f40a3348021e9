/* Making and freeing windows. */
#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "comm/record.h"
#include "ft/ft.h"
#include "p2p/active_message.h"
#include "p2p/comm_failure.h"
#include "p2p/request.h"
#include "rma/calls.h"
#include "rma/describe.h"
#include "rma/directory.h"
#include "rma/memory.h"
#include "rma/protocol.h"
#include "rma/rma.h"

#include <inttypes.h>
#include <stdlib.h>

/* The arguments of the call that makes a window. */
struct wish {
    int flavor;
    void *base;
    int64_t size, unit;
    const struct info *info;
};

static struct list open_windows = LIST_EMPTY(open_windows);

/* Broken and freed here, but other members may still use their mapping. */
static struct list lingering_windows = LIST_EMPTY(lingering_windows);

static enum task_outcome free_deserted(struct task *task);

static void review_lingering(void)
{
    static struct task task = {.run = free_deserted};
    if (!list_is_empty(&lingering_windows))
        progress_defer(&task);
}

int window_refuse_rank(const struct window *window, int rank)
{
    return fail(WEFT_ERR_RANK, "there is no rank %d in a window of %d; use one from 0 to %d", rank,
                window->size, window->size - 1);
}

int require_no_access_epoch(const struct window *window)
{
    if (!window->started && !window->locked_all && window->locks == 0)
        return 0;
    return fail(WEFT_ERR_RMA_SYNC, "an access epoch is open on the window; close it first with %s",
                window->started      ? "MPI_Win_complete"
                : window->locked_all ? "MPI_Win_unlock_all"
                                     : "MPI_Win_unlock");
}

static bool never(void *unused)
{
    (void)unused;
    return false;
}

void window_poll(void)
{
    progress_test(never, NULL, NULL);
}

static void note_failure(struct weft_peer *peer)
{
    LIST_FOR_EACH (link, &open_windows) {
        struct window *window = CONTAINER_OF(link, struct window, link);
        int rank = group_rank_of(window->comm->group, peer->process);
        if (rank == WEFT_UNDEFINED)
            continue;
        window->failure = peer->error;
        origin_abandon(&window->members[rank], peer->error);
    }
    review_lingering();
}

static void break_window(struct window *window)
{
    window->failure = window_breakage(window);
    for (int rank = 0; rank < window->size; rank++)
        origin_abandon(&window->members[rank], window->failure);
}

static void note_closing(struct comm *comm)
{
    LIST_FOR_EACH (link, &open_windows)
        if (CONTAINER_OF(link, struct window, link)->comm == comm)
            break_window(CONTAINER_OF(link, struct window, link));
}

void rma_init(void)
{
    static struct failure_listener listener = {.peer_failed = note_failure};
    wait_reason_describe_held = describe_windows;
    peer_listen_for_failures(&listener);
    comm_failure_hooks.closed = note_closing;
    protocol_start();
}

/* Others may need our handlers at any time, however long this process computes. */
static bool needs_progress(const struct window *window)
{
    return !window->control && window->size > 1;
}

static void open_window(struct window *window)
{
    list_append(&open_windows, &window->link);
    window_predefine_attributes(window);
    if (needs_progress(window))
        progress_add_pending();
    window->failure = window_breakage(window);
}

void window_release(struct window *window)
{
    if (--window->object.references > 0)
        return;
    errhandler_release(window->errhandler);
    free(window);
}

static bool serves_nobody(void *window)
{
    return ((struct window *)window)->bulks_served == 0;
}

/* Takes the window from the program and from its members' frames, at any stage of its making. */
static void close_window(struct window *window)
{
    if (!serves_nobody(window))
        progress_wait(serves_nobody, NULL, window);
    if (window->link.next) {
        list_remove(&window->link);
        if (needs_progress(window))
            progress_remove_pending();
    }
    object_unregister(OBJECT_WINDOW, &window->object);
}

static void free_closed(struct window *window)
{
    directory_remove(window);
    for (int rank = 0; window->members && rank < window->size; rank++)
        protocol_forget(&window->members[rank]);
    free(window->members);
    window->members = NULL;
    memory_free(window);
    if (window->comm)
        comm_release(window->comm);
    if (window->hints)
        info_destroy(window->hints);
    free(window->regions);
    free(window->name);
    window_release(window);
}

static void dismantle(struct window *window)
{
    close_window(window);
    free_closed(window);
}

static bool is_deserted(const struct window *window)
{
    for (int rank = 1; rank < window->size; rank++)
        if (!window->members[rank].in.has_left &&
            !process_is_gone(member_process(window, &window->members[rank])))
            return false;
    return true;
}

static enum task_outcome free_deserted(struct task *task)
{
    (void)task;
    LIST_FOR_EACH_SAFE (link, &lingering_windows) {
        struct window *window = CONTAINER_OF(link, struct window, link);
        if (is_deserted(window)) {
            list_remove(link);
            free_closed(window);
        }
    }
    return TASK_FINISHED;
}

void window_note_leaving(struct member *member)
{
    member->in.has_left = true;
    review_lingering();
}

/* If rank 0 cannot be told, it has failed and its memory is gone. */
static void leave_mapping(const struct window *window)
{
    if (!window->control || window->rank == 0)
        return;
    struct weft_peer *owner = processes.peers[member_process(window, window->members)];
    struct window_header header = header_for(window, window->members);
    if (!owner->error)
        (void)am_send(owner, rma_kinds.left, &header, NULL, 0);
}

/* Other members may not know yet that the window is broken, and go on using the mapping. So rank 0,
 * whose memory that is, keeps it until they have left. Before it opens the window, none can use it.
 */
static void bury(struct window *window, int error)
{
    ft_abandon(window->comm, error);
    for (int rank = 0; rank < window->size && !window->control; rank++)
        origin_await(window, &window->members[rank]);
    bool lingers = window->control && window->rank == 0 && window->link.next;
    leave_mapping(window);
    close_window(window);
    if (lingers)
        list_append(&lingering_windows, &window->link);
    else
        free_closed(window);
    free_deserted(NULL);
}

static int furnish(struct window *window, const struct wish *wish, struct comm *parent)
{
    window->members = calloc((size_t)window->size, sizeof *window->members);
    if (!window->members)
        return fail_no_memory("a window");
    for (int rank = 0; rank < window->size; rank++) {
        struct member *member = &window->members[rank];
        member->rank = rank;
        list_init(&member->out.fetches);
        list_init(&member->out.bulks);
    }
    window->members[window->rank].base = wish->base;
    window->members[window->rank].reachable = true;
    TRY(comm_open(errhandler_predefined(WEFT_ERRORS_RETURN), false, &window->comm));
    window->comm->closes_on_any_failure = true;
    comm_set_groups(window->comm, parent->group, parent->group);
    TRY(directory_add(window));
    return hints_create(window, wish->info);
}

/* The closing agreement also keeps frames away until every member is ready for them. */
static int meet_members(struct window *window, const struct wish *wish, struct comm *parent,
                        struct offer *offers)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    bool allocating =
        wish->flavor == WEFT_WIN_FLAVOR_ALLOCATE || wish->flavor == WEFT_WIN_FLAVOR_SHARED;
    struct offer own = {.context = window->comm->context->id,
                        .size = wish->size,
                        .unit = wish->unit,
                        .window_number = window->number};
    if (allocating)
        memory_offer(window, wish->info, &own);
    TRY(weft_allgather(&own, sizeof own, byte, offers, sizeof own, byte, parent));
    for (int rank = 0; rank < window->size; rank++) {
        window->members[rank].size = offers[rank].size;
        window->members[rank].unit = offers[rank].unit;
        window->members[rank].window_number = offers[rank].window_number;
    }
    int error = comm_set_contexts(window->comm, &offers->context, sizeof *offers);
    if (allocating)
        KEEP_FIRST(error, memory_provide(window, offers, parent));
    if (!error)
        open_window(window);
    bool all_ready = !error;
    TRY(agree(parent, &all_ready));
    return error || all_ready ? error : fail_no_memory("another rank's part of the window");
}

static int check_wish(const struct wish *wish, const struct comm *parent)
{
    if (wish->size < 0)
        return fail(WEFT_ERR_SIZE, "size is %" PRId64 "; it must not be negative", wish->size);
    if (wish->unit <= 0)
        return fail(WEFT_ERR_DISP, "disp_unit is %" PRId64 "; it must be at least 1", wish->unit);
    if (wish->flavor == WEFT_WIN_FLAVOR_CREATE && !wish->base && wish->size > 0)
        return fail(WEFT_ERR_BASE, "base is a null pointer; give it memory, or a size of 0");
    return comm_require_intra(parent);
}

static int create(struct wish wish, struct comm *parent, struct window **result)
{
    TRY(check_wish(&wish, parent));
    struct window *window = malloc(sizeof *window);
    if (!window)
        return fail_no_memory("a window");
    *window = (struct window){.errhandler = errhandler_predefined(WEFT_ERRORS_ARE_FATAL),
                              .rank = parent->rank,
                              .size = parent->size,
                              .flavor = wish.flavor,
                              .lock_queue = LIST_EMPTY(window->lock_queue)};
    int error = object_register(OBJECT_WINDOW, &window->object);
    if (error) {
        free(window);
        return error;
    }
    review_lingering();
    struct offer *offers = calloc((size_t)window->size, sizeof *offers);
    error = offers ? furnish(window, &wish, parent) : fail_no_memory("a window");
    if (!error)
        error = meet_members(window, &wish, parent, offers);
    free(offers);
    if (is_ft_error(error) && comm_is_ready(window->comm))
        bury(window, error);
    else if (error)
        dismantle(window);
    else
        *result = window;
    return error;
}

static int allocate(struct wish wish, struct comm *parent, void **base, struct window **window)
{
    TRY(create(wish, parent, window));
    *base = (*window)->members[parent->rank].base;
    return 0;
}

int weft_win_create(void *base, int64_t size, int64_t disp_unit, struct info *info,
                    struct comm *comm, struct window **win)
{
    return create((struct wish){WEFT_WIN_FLAVOR_CREATE, base, size, disp_unit, info}, comm, win);
}

int weft_win_allocate(int64_t size, int64_t disp_unit, struct info *info, struct comm *comm,
                      void **baseptr, struct window **win)
{
    return allocate((struct wish){WEFT_WIN_FLAVOR_ALLOCATE, NULL, size, disp_unit, info}, comm,
                    baseptr, win);
}

int weft_win_allocate_shared(int64_t size, int64_t disp_unit, struct info *info, struct comm *comm,
                             void **baseptr, struct window **win)
{
    return allocate((struct wish){WEFT_WIN_FLAVOR_SHARED, NULL, size, disp_unit, info}, comm,
                    baseptr, win);
}

int weft_win_create_dynamic(struct info *info, struct comm *comm, struct window **win)
{
    return create((struct wish){WEFT_WIN_FLAVOR_DYNAMIC, NULL, 0, 1, info}, comm, win);
}

/* Epochs of a broken window cannot be closed in good order, so they do not hold this up. */
static int free_broken(struct window **win, int error)
{
    errhandler_raise_early(OBJECT_WINDOW, &(*win)->object, error);
    free((*win)->started);
    (*win)->started = NULL;
    bury(*win, error);
    *win = NULL;
    return error;
}

int weft_win_free(struct window **win)
{
    struct window *window = *win;
    if (window_breakage(window)) {
        TRY(attributes_delete(ATTRIBUTES_OF(OBJECT_WINDOW, window)));
        return free_broken(win, window_breakage(window));
    }
    TRY(require_no_access_epoch(window));
    if (window->posted)
        return fail(WEFT_ERR_RMA_SYNC, "the window is still exposed; call MPI_Win_wait first");
    TRY(attributes_delete(ATTRIBUTES_OF(OBJECT_WINDOW, window)));
    if (!window->abandoned) {
        /* A refused access is this rank's error alone: the others go on to free their windows. */
        int error = weft_win_fence(WEFT_MODE_NOSUCCEED, window);
        if (is_ft_error(error))
            return free_broken(win, error);
        window->abandoned = error_class(error) == WEFT_ERR_RMA_RANGE && !window->failure;
        TRY(error);
    }
    if (this_job.fault_tolerant) /* a death may have made the fence fail at rank 0 */
        leave_mapping(window);
    dismantle(window);
    *win = NULL;
    return 0;
}
