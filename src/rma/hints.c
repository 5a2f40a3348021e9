/* A window's hints. Weft keeps the strongest promises whatever they say, and only reports them. */
#include "objects/memory_kinds.h"
#include "rma/calls.h"
#include "rma/window.h"

#include <string.h>

static bool is_ordering(const char *value)
{
    if (strcmp(value, "none") == 0)
        return true;
    for (;; value += sizeof "rar") {
        if (!*value || !strchr("rw", value[0]) || value[1] != 'a' || !value[2] ||
            !strchr("rw", value[2]))
            return false;
        if (value[3] != ',')
            return value[3] == '\0';
    }
}

static bool is_choice_of_ops(const char *value)
{
    return strcmp(value, "same_op") == 0 || strcmp(value, "same_op_no_op") == 0;
}

static bool is_number(const char *value)
{
    return *value && !value[strspn(value, "0123456789")];
}

static const struct window_hint {
    const char *key, *initial;
    bool (*allows)(const char *value); /* NULL for a flag */
    bool fixed;                        /* when the window is made */
} known[] = {
    {"no_locks", "false", NULL, false},
    {"accumulate_ordering", "rar,raw,war,waw", is_ordering, false},
    {"accumulate_ops", "same_op_no_op", is_choice_of_ops, false},
    {"mpi_accumulate_granularity", "0", is_number, false},
    {"same_size", "false", NULL, false},
    {"same_disp_unit", "false", NULL, false},
    {"alloc_shared_noncontig", "false", NULL, true},
};

static int take(struct info *hints, const struct window_hint *hint, const struct info *given)
{
    const char *key = hint->key, *value = info_get(given, key);
    if (!value)
        return 0;
    if (hint->allows)
        return hint->allows(value) ? info_set(hints, key, value) : 0;
    return info_set_flag(hints, key, info_get_flag(given, key, info_get_flag(hints, key, false)));
}

int window_create_hints(struct window *window, const struct info *given)
{
    TRY(info_create(&window->hints));
    for (const struct window_hint *hint = known; hint < known + COUNT_OF(known); hint++) {
        TRY(info_set(window->hints, hint->key, hint->initial));
        TRY(take(window->hints, hint, given));
    }
    memory_kinds_take_assertion(window->comm, given);
    return 0;
}

int weft_win_set_info(struct window *win, struct info *info)
{
    for (const struct window_hint *hint = known; hint < known + COUNT_OF(known); hint++)
        if (!hint->fixed)
            TRY(take(win->hints, hint, info));
    memory_kinds_take_assertion(win->comm, info);
    return 0;
}

int weft_win_get_info(struct window *win, struct info **info_used)
{
    TRY(info_duplicate(win->hints, info_used));
    return info_finish(info_used, memory_kinds_describe(*info_used, win->comm));
}
