/* Finds the frames of a thread that stands still, with libdw. */
#pragma once

#include "commands/stack_reader/process_image.h"
#include "diagnostics/python_stack.h"
#include "diagnostics/registers.h"

struct frame {
    struct code_file *file; /* NULL if the address is in none */
    uint64_t offset;        /* as the file has it; for a caller, within its call instruction */
};

struct stack {
    struct frame *frames; /* from the innermost outwards */
    int count;
    enum stack_end { STACK_COMPLETE, STACK_TOO_DEEP, STACK_BROKEN, STACK_NEEDS_LIBDW } end;
    struct python_frame *python; /* likewise */
    int python_count;
};

struct thread_start {
    struct registers registers;
    bool has_only_sp_and_pc;
    bool is_in_handler; /* the stack that is wanted is the one that the signal interrupted */
    bool is_main_thread;
    struct python_thread python; /* with no `runtime` if it is not known */
};

struct stack stack_unwind(struct process_image *image, const struct thread_start *start);
void stack_free(struct stack *stack);

/* False if there is no code at the address. */
bool stack_add_frame(struct stack *stack, const struct process_image *image, uint64_t address);
