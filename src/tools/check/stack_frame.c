#include "tools/check/stack_frame.h"

#include "base/dynamic_library.h"
#include "diagnostics/current_call.h"

#include <unwind.h>

enum { DEPTH_LIMIT = 1024 };

/* Loaded, since a job that does not check need not pay for it. */
static struct {
    __typeof__(_Unwind_Backtrace) *backtrace;
    __typeof__(_Unwind_GetIP) *address;
    __typeof__(_Unwind_GetGR) *saved_register;
    __typeof__(_Unwind_GetCFA) *stack_pointer;
} unwinder;

struct frame_search {
    uintptr_t address; /* it stops at the first of the program's frames that ends above this */
    struct stack_frame frame;
    int depth;
    bool is_found;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
    struct frame_search *search = argument;
    struct stack_frame *frame = &search->frame;
    const void *address = (const void *)unwinder.address(context);
    uintptr_t stack_pointer = unwinder.stack_pointer(context);
    if (frame->resumes_at && search->address < stack_pointer) {
        frame->returns_to = address;
        frame->end = stack_pointer;
        search->is_found = true;
        return _URC_END_OF_STACK;
    }
    if (address && (frame->resumes_at || address == call_site(&current_call)))
        *frame = (struct stack_frame){.resumes_at = address,
                                      .stack_pointer = stack_pointer,
                                      .frame_pointer =
                                          unwinder.saved_register(context, FRAME_POINTER_REGISTER)};
    return ++search->depth < DEPTH_LIMIT ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool search_up_to(uintptr_t address, struct stack_frame *frame)
{
    static bool has_tried, is_loaded;
    if (!has_tried) {
        const struct library_symbol symbols[] = {{"_Unwind_Backtrace", &unwinder.backtrace},
                                                 {"_Unwind_GetIP", &unwinder.address},
                                                 {"_Unwind_GetGR", &unwinder.saved_register},
                                                 {"_Unwind_GetCFA", &unwinder.stack_pointer}};
        has_tried = true;
        is_loaded = library_load_privately("libgcc_s.so.1", symbols, COUNT_OF(symbols));
    }
    struct frame_search search = {.address = address};
    if (is_loaded)
        unwinder.backtrace(visit, &search);
    *frame = search.frame;
    return search.is_found;
}

bool frame_of_caller(struct stack_frame *frame)
{
    return search_up_to(0, frame);
}

bool frame_holding(uintptr_t address, struct stack_frame *frame)
{
    return address > (uintptr_t)__builtin_frame_address(0) && search_up_to(address, frame) &&
           address >= frame->stack_pointer;
}

uintptr_t stack_identity(void)
{
    struct stack_frame outermost;
    search_up_to(UINTPTR_MAX, &outermost);
    return outermost.stack_pointer;
}
