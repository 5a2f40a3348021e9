#include "commands/stack_reader/stack_text.h"

#include "commands/stack_reader/frame_names.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_CYCLE = 12, FEWEST_REPEATS = 3 };
enum { LINES_OF_CRASH = 24, LINES_OF_LIVE = 60, OUTER_LINES = 5 };

struct description {
    const struct frame *frames;
    int count; /* without the start-up code */
    enum stack_kind kind;
    const char *latest_call;
    bool has_python;
    struct stack_text text;
};

static bool belongs_to(const struct frame *frame, enum code_owner owner)
{
    return (frame->file ? frame->file->owner : OWNER_PROGRAM) == owner;
}

/* Leaves out _start, libc's frames around main or a thread, and the main that gfortran writes. */
static int count_without_startup(const struct stack *stack)
{
    int count = stack->count;
    if (stack->end != STACK_COMPLETE)
        return count;
    for (count--; count > 1 && belongs_to(&stack->frames[count - 1], OWNER_LIBC);)
        count--;
    bool is_fortran = count > 1 && strcmp(frame_symbol(stack->frames[count - 2]), "MAIN__") == 0;
    return count - is_fortran;
}

/* Inside an MPI call, a frame is the program's own if its file also holds a caller of that call.
 * The others are of the libraries that Weft uses. */
static bool is_callback(const struct description *stack, int index, int entry)
{
    const struct frame *frame = &stack->frames[index];
    if (belongs_to(frame, OWNER_WEFT) || belongs_to(frame, OWNER_LIBC))
        return false;
    for (int outer = entry + 1; outer < stack->count; outer++)
        if (stack->frames[outer].file == frame->file)
            return true;
    return false;
}

/* The frames of an MPI call: from its entry point inwards, up to a callback. */
struct call_frames {
    int entry, innermost;
    int innermost_of_weft;
};

static struct call_frames find_call_frames(const struct description *stack, int entry)
{
    struct call_frames call = {entry, entry, entry};
    while (call.innermost > 0 && !is_callback(stack, call.innermost - 1, entry))
        if (belongs_to(&stack->frames[--call.innermost], OWNER_WEFT))
            call.innermost_of_weft = call.innermost;
    return call;
}

static const struct mpi_function *name_call(const struct description *stack,
                                            struct call_frames call)
{
    for (int i = call.entry; i >= call.innermost; i--) {
        const struct mpi_function *function = belongs_to(&stack->frames[i], OWNER_WEFT)
                                                  ? mpi_function_of(frame_symbol(stack->frames[i]))
                                                  : NULL;
        if (function)
            return function;
    }
    return call.innermost == 0 ? mpi_function_of(stack->latest_call) : NULL;
}

static void reverse(char **items, int count)
{
    for (int i = 0, k = count - 1; i < k; i++, k--) {
        char *item = items[i];
        items[i] = items[k];
        items[k] = item;
    }
}

/* Lines are collected from the outside in. */
static void add_frame(struct description *stack, int index)
{
    struct string_list *lines = &stack->text.lines;
    int before = lines->count;
    frame_describe(stack->frames[index], stack->kind != STACK_LIVE, lines);
    reverse(lines->items + before, lines->count - before);
    if (before > 0 && *lines->items[before] == '?' &&
        strcmp(lines->items[before], lines->items[before - 1]) == 0)
        string_list_remove(lines, before);
}

/* Returns the next frame to show. */
static int add_call(struct description *stack, int entry)
{
    struct call_frames call = find_call_frames(stack, entry);
    const struct mpi_function *function = name_call(stack, call);
    bool is_own_thread = !function && entry == stack->count - 1;
    string_list_add(&stack->text.lines, function        ? function->name
                                        : is_own_thread ? "Weft's own thread"
                                                        : "an MPI call");
    if (call.innermost > 0)
        return call.innermost - 1;
    stack->text.call = function;
    stack->text.is_in_weft = true;
    if (stack->kind != STACK_OF_SIGNAL)
        return -1;
    const char *symbol = frame_symbol(stack->frames[call.innermost_of_weft]);
    if (!mpi_function_of(symbol))
        add_frame(stack, call.innermost_of_weft);
    else
        stack->text.is_in_fortran_binding = strncmp(symbol + (*symbol != 'm'), "mpi", 3) == 0;
    return call.innermost_of_weft - 1;
}

/* The frame that runs the innermost Python function, or else the interpreter's innermost. */
static int find_evaluation(const struct description *stack)
{
    int innermost = stack->count;
    for (int index = 0; index < stack->count; index++) {
        if (!belongs_to(&stack->frames[index], OWNER_PYTHON))
            continue;
        if (strstr(frame_symbol(stack->frames[index]), "PyEval_EvalFrame"))
            return index;
        innermost = MIN(innermost, index);
    }
    return innermost;
}

/* Python's frames stand for the interpreter's, and all that are outside those. Returns the next
 * frame to show. */
static int add_python(struct description *described, const struct stack *stack)
{
    for (int i = stack->python_count - 1; i >= 0; i--)
        string_list_add_formatted(&described->text.lines, "%s at %s", stack->python[i].function,
                                  stack->python[i].place);
    return (stack->python_count > 0 ? find_evaluation(described) : described->count) - 1;
}

/* Of libc's frames, only the one that was called has a name that users know. */
static bool is_shown(const struct description *stack, int index)
{
    const struct frame *frame = &stack->frames[index];
    if (belongs_to(frame, OWNER_PYTHON) && stack->has_python)
        return index == 0 && stack->kind == STACK_OF_SIGNAL;
    return !belongs_to(frame, OWNER_LIBC) || index == stack->count - 1 ||
           !belongs_to(frame + 1, OWNER_LIBC);
}

/* The thread is then still in its system call, as far as the program knows, and in no MPI call. */
static bool is_completing_transfer(const struct frame *frame)
{
    return belongs_to(frame, OWNER_WEFT) &&
           strcmp(frame_symbol(*frame), "transfer_completion") == 0;
}

static void add_frames(struct description *stack, int outermost)
{
    for (int index = outermost; index >= 0;) {
        const struct frame *frame = &stack->frames[index];
        if (is_completing_transfer(frame))
            break;
        if (belongs_to(frame, OWNER_WEFT)) {
            index = add_call(stack, index);
            continue;
        }
        if (is_shown(stack, index))
            add_frame(stack, index);
        index--;
    }
}

/* How many lines after `start + period` repeat the one that is `period` before them. */
static int count_repeated(const struct string_list *lines, int start, int period)
{
    int end = start + period;
    while (end < lines->count && strcmp(lines->items[end], lines->items[end - period]) == 0)
        end++;
    return end - start - period;
}

static void replace_lines(struct string_list *lines, int start, int count, char *text)
{
    free(lines->items[start]);
    lines->items[start] = text;
    while (--count > 0)
        string_list_remove(lines, start + 1);
}

/* The depth is left out, so that ranks in the same recursion stay alike. */
static void fold_recursion(struct string_list *lines)
{
    for (int start = 0; start < lines->count; start++) {
        for (int period = 1; period <= LONGEST_CYCLE; period++) {
            int repeated = count_repeated(lines, start, period);
            if (repeated < FEWEST_REPEATS * period)
                continue;
            start += period;
            replace_lines(lines, start, repeated, xasprintf("(recursion)"));
            break;
        }
    }
}

struct stack_text stack_describe(const struct stack *stack, enum stack_kind kind,
                                 const char *latest_call)
{
    static const char *const ends[] = {
        [STACK_TOO_DEEP] = "(the outer calls are too many to follow)",
        [STACK_BROKEN] = "(the outer calls cannot be seen)",
        [STACK_NEEDS_LIBDW] = "(install libdw, from elfutils, to see the whole stack)"};
    struct description described = {.frames = stack->frames,
                                    .count = count_without_startup(stack),
                                    .kind = kind,
                                    .latest_call = latest_call,
                                    .has_python = stack->python_count > 0};
    struct string_list *lines = &described.text.lines;
    if (stack->end != STACK_COMPLETE)
        string_list_add(lines, ends[stack->end]);
    add_frames(&described, add_python(&described, stack));
    reverse(lines->items, lines->count);
    fold_recursion(lines);
    int limit = kind == STACK_LIVE ? LINES_OF_LIVE : LINES_OF_CRASH;
    int excess = lines->count - limit + 1;
    if (excess > 1)
        replace_lines(lines, limit - 1 - OUTER_LINES, excess, xasprintf("(%d more calls)", excess));
    return described.text;
}
