/* The local calls on a window: attributes, error handler, name, group and shared memory query. */
#include "base/object_name.h"
#include "rma/calls.h"
#include "rma/window.h"
#include "rma/window_comm.h"

#include <limits.h>

static struct attribute_value *predefined(struct window *window, int key)
{
    return &window->predefined[key - WEFT_WIN_BASE];
}

static struct attribute_value integer(int value)
{
    return (struct attribute_value){ATTRIBUTE_INTEGER, .integer = value};
}

void window_predefine_attributes(struct window *window)
{
    const struct rma_peer *self = &window->self;
    *predefined(window, WEFT_WIN_BASE) = (struct attribute_value){
        ATTRIBUTE_POINTER, .pointer = (void *)address_without_tag(self->base)};
    *predefined(window, WEFT_WIN_SIZE) =
        (struct attribute_value){ATTRIBUTE_ADDRESS_INTEGER, .address = self->size};
    *predefined(window, WEFT_WIN_DISP_UNIT) = integer((int)MIN(self->unit, INT_MAX));
    *predefined(window, WEFT_WIN_CREATE_FLAVOR) = integer(window->flavor);
    *predefined(window, WEFT_WIN_MODEL) = integer(WEFT_WIN_UNIFIED);
}

int weft_win_create_keyval(struct copy_callback win_copy_attr_fn,
                           struct delete_callback win_delete_attr_fn, int *win_keyval,
                           void *extra_state)
{
    return keyval_create(OBJECT_WINDOW, win_copy_attr_fn, win_delete_attr_fn, extra_state,
                         win_keyval);
}

int weft_win_free_keyval(int *win_keyval)
{
    return keyval_free(OBJECT_WINDOW, win_keyval);
}

int weft_win_set_attr(struct window *win, int win_keyval, struct attribute_value attribute_val)
{
    return attribute_set(ATTRIBUTES_OF(OBJECT_WINDOW, win), win_keyval, attribute_val);
}

int weft_win_get_attr(struct window *win, int win_keyval, struct attribute_value **attribute_val,
                      bool *flag)
{
    if (win_keyval < WEFT_WIN_BASE || win_keyval > WEFT_WIN_MODEL)
        return attribute_get(ATTRIBUTES_OF(OBJECT_WINDOW, win), win_keyval, attribute_val, flag);
    *attribute_val = predefined(win, win_keyval);
    *flag = true;
    return 0;
}

int weft_win_delete_attr(struct window *win, int win_keyval)
{
    return attribute_delete(ATTRIBUTES_OF(OBJECT_WINDOW, win), win_keyval);
}

int weft_win_create_errhandler(struct error_callback win_errhandler_fn,
                               struct errhandler **errhandler)
{
    return errhandler_create(OBJECT_WINDOW, win_errhandler_fn, errhandler);
}

int weft_win_set_errhandler(struct window *win, struct errhandler *errhandler)
{
    return errhandler_set(OBJECT_WINDOW, &win->errhandler, errhandler);
}

int weft_win_get_errhandler(struct window *win, struct errhandler **errhandler)
{
    *errhandler = errhandler_retain(win->errhandler);
    return 0;
}

int weft_win_call_errhandler(struct window *win, int errorcode)
{
    return errhandler_call(OBJECT_WINDOW, &win->object, errorcode);
}

int weft_win_set_name(struct window *win, const char *win_name)
{
    return object_name_set(&win->name, win_name);
}

int weft_win_get_name(struct window *win, char *win_name, int *resultlen)
{
    object_name_get(win ? win->name : "MPI_WIN_NULL", win_name, resultlen);
    return 0;
}

const struct comm *window_comm(const struct window *window)
{
    return window->comm;
}

int weft_win_get_group(struct window *win, struct group **group)
{
    *group = group_retain(win->comm->group);
    return 0;
}

static int first_with_memory(const struct window *window)
{
    for (int rank = 0; window->parts && rank < window->size; rank++)
        if (window->parts[rank].size > 0)
            return rank;
    return 0;
}

int weft_win_shared_query(struct window *win, int rank, int64_t *size, int64_t *disp_unit,
                          void **baseptr)
{
    struct rma_peer *target;
    if (win->flavor == WEFT_WIN_FLAVOR_DYNAMIC)
        return fail(WEFT_ERR_RMA_FLAVOR, "a dynamic window has no shared memory; make one with "
                                         "MPI_Win_allocate_shared");
    TRY(window_find_peer(win, rank == WEFT_PROC_NULL ? first_with_memory(win) : rank, &target));
    *size = target->reachable ? target->size : 0;
    *disp_unit = target->unit;
    /* Where parts follow each other, even an empty one has a place. */
    bool nowhere = *size == 0 && info_get_flag(win->hints, "alloc_shared_noncontig", false);
    *baseptr = nowhere || !target->reachable ? NULL : (void *)address_without_tag(target->base);
    return 0;
}
