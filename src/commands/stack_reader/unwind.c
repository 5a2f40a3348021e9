#include "commands/stack_reader/unwind.h"

#include "base/dynamic_library.h"
#include "launcher/common/fatal.h"

#include <fcntl.h>
#include <stdlib.h>

enum { FRAME_LIMIT = 1000, PYTHON_FRAME_LIMIT = 1000, ENTRY_CODE_SIZE = 128 };

/* As in diagnostics/source_lines.c, libdw's headers are not needed. */
struct dwfl_callbacks {
    int (*find_elf)(void *module, void **data, const char *name, uint64_t base, char **path,
                    void **elf);
    int (*find_debuginfo)(void);
    void *section_address, *debuginfo_path;
};

struct dwfl_thread_callbacks {
    pid_t (*next_thread)(void *session, void *argument, void **thread_argument);
    bool (*get_thread)(void *session, pid_t thread, void *argument, void **thread_argument);
    bool (*read_memory)(void *session, uint64_t address, uint64_t *word, void *argument);
    bool (*set_registers)(void *thread, void *thread_argument);
    void *detach, *detach_thread;
};

static struct {
    void *(*begin)(const struct dwfl_callbacks *callbacks);
    void (*end)(void *session);
    void *(*report_module)(void *session, const char *name, uint64_t start, uint64_t end);
    int (*report_end)(void *session, void *removed, void *argument);
    bool (*attach)(void *session, void *elf, pid_t pid, const struct dwfl_thread_callbacks *,
                   void *argument);
    bool (*set_registers)(void *thread, int first, unsigned count, const uint64_t *values);
    void (*set_pc)(void *thread, uint64_t pc);
    int (*each_frame)(void *session, pid_t thread, int (*visit)(void *frame, void *argument),
                      void *argument);
    bool (*frame_pc)(void *frame, uint64_t *pc, bool *is_exact);
} dw;

/* The one that is under way. */
static struct unwinding {
    struct process_image *image;
    struct thread_start start;
    struct stack stack;
    int exact_frames; /* those that are not at a call */
} now;

static bool load_libdw(void)
{
    static bool is_missing;
    const struct library_symbol symbols[] = {
        {"dwfl_begin", &dw.begin},
        {"dwfl_end", &dw.end},
        {"dwfl_report_module", &dw.report_module},
        {"dwfl_report_end", &dw.report_end},
        {"dwfl_attach_state", &dw.attach},
        {"dwfl_thread_state_registers", &dw.set_registers},
        {"dwfl_thread_state_register_pc", &dw.set_pc},
        {"dwfl_getthread_frames", &dw.each_frame},
        {"dwfl_frame_pc", &dw.frame_pc},
    };
    if (!dw.frame_pc && !is_missing)
        is_missing = !library_load("libdw.so.1", symbols, COUNT_OF(symbols));
    return !is_missing;
}

static void append(struct stack *stack, struct frame frame)
{
    stack->frames = xreallocarray(stack->frames, stack->count + 1, sizeof frame);
    stack->frames[stack->count++] = frame;
}

bool stack_add_frame(struct stack *stack, const struct process_image *image, uint64_t address)
{
    const struct mapping *mapping = process_image_mapping(image, address);
    if (!mapping || !mapping->is_executable)
        return false;
    struct code_file *file = process_image_file(image, mapping);
    append(stack, (struct frame){file, address - (file && file->is_relocated ? mapping->base : 0)});
    return true;
}

static int find_elf(void *module, void **data, const char *name, uint64_t base, char **path,
                    void **elf)
{
    (void)module, (void)data, (void)name, (void)path, (void)elf;
    const struct code_file *file =
        process_image_file(now.image, process_image_mapping(now.image, base));
    return file ? fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0) : -1;
}

/* Unwinding needs only .eh_frame, which stays in a stripped file. */
static int find_no_debuginfo(void)
{
    return -1;
}

static pid_t list_no_threads(void *session, void *argument, void **thread_argument)
{
    (void)session, (void)argument, (void)thread_argument;
    return 0;
}

static bool get_thread(void *session, pid_t thread, void *argument, void **thread_argument)
{
    (void)session, (void)thread, (void)argument, (void)thread_argument;
    return true;
}

static bool read_memory(void *session, uint64_t address, uint64_t *word, void *argument)
{
    (void)session, (void)argument;
    return process_image_read_word(now.image, address, word);
}

static bool set_registers(void *thread, void *thread_argument)
{
    (void)thread_argument;
    const struct registers *registers = &now.start.registers;
    dw.set_pc(thread, registers->pc);
    return now.start.has_only_sp_and_pc
               ? dw.set_registers(thread, REGISTER_SP, 1, &registers->general[REGISTER_SP])
               : dw.set_registers(thread, 0, REGISTER_COUNT, registers->general);
}

/* Not 0 to stop. */
static int visit_frame(void *frame, void *argument)
{
    (void)argument;
    uint64_t pc;
    bool is_exact;
    if (now.stack.count == FRAME_LIMIT || !dw.frame_pc(frame, &pc, &is_exact))
        return 1;
    /* The first is the innermost, and the second the one through which a handler returns. */
    if (is_exact && ++now.exact_frames == 3 && now.start.is_in_handler)
        now.stack.count = 0;
    return !stack_add_frame(&now.stack, now.image, is_exact ? pc : pc - 1);
}

/* Each file with code is one module, and is opened only if a frame lies in it. */
static void report_modules(void *session, const struct process_image *image)
{
    bool has_code = false;
    for (const struct mapping *each = image->mappings; each < image->mappings + image->count;
         each++) {
        has_code |= each->is_executable && *each->path;
        if (each + 1 < image->mappings + image->count && each[1].base == each->base)
            continue;
        if (has_code)
            dw.report_module(session, each->path, each->base, each->end);
        has_code = false;
    }
    dw.report_end(session, NULL, NULL);
}

static void run_libdw(void)
{
    static const struct dwfl_callbacks files = {find_elf, find_no_debuginfo, NULL, NULL};
    static const struct dwfl_thread_callbacks thread = {list_no_threads, get_thread, read_memory,
                                                        set_registers,   NULL,       NULL};
    void *session = check_allocation(dw.begin(&files));
    report_modules(session, now.image);
    if (dw.attach(session, NULL, now.image->pid, &thread, NULL))
        dw.each_frame(session, now.image->pid, visit_frame, NULL);
    dw.end(session);
}

/* After a call through a bad pointer, nothing but the return address is of the new frame. */
static void undo_call(struct registers *registers)
{
    uint64_t caller = 0;
#if defined(__x86_64__)
    process_image_read_word(now.image, registers->general[REGISTER_SP], &caller);
    registers->general[REGISTER_SP] += sizeof caller;
#elif defined(__aarch64__)
    caller = registers->general[REGISTER_LINK];
#endif
    registers->pc = caller - 1;
}

static bool is_in_libc(const struct frame *frame)
{
    return frame->file && frame->file->owner == OWNER_LIBC;
}

/* libdw also ends without an error where it lacks a register, so the last frames have to tell. The
 * main thread begins at its file's entry point, and others in libc's clone and start_thread. */
static bool is_complete(const struct stack *stack, bool is_main_thread)
{
    if (stack->count < 3)
        return false;
    const struct frame *last = &stack->frames[stack->count - 1];
    if (is_main_thread)
        return last->file && last->offset - last->file->entry < ENTRY_CODE_SIZE;
    return is_in_libc(last) && is_in_libc(last - 1) && !is_in_libc(last - 2);
}

static void read_python(struct stack *stack, struct python_thread thread)
{
    static struct python_frame frames[PYTHON_FRAME_LIMIT];
    int count = thread.runtime ? python_stack_read(thread, frames, PYTHON_FRAME_LIMIT) : 0;
    stack->python = memcpy(xcalloc(count, sizeof *frames), frames, count * sizeof *frames);
    stack->python_count = count;
    if (count == PYTHON_FRAME_LIMIT)
        stack->end = STACK_TOO_DEEP;
}

struct stack stack_unwind(struct process_image *image, const struct thread_start *start)
{
    now = (struct unwinding){image, *start, {0}, 0};
    process_image_forget(image);
    const struct mapping *code = process_image_mapping(image, start->registers.pc);
    if (!code || !code->is_executable) {
        append(&now.stack, (struct frame){NULL, start->registers.pc});
        undo_call(&now.start.registers);
    }
    int known = now.stack.count;
    if (load_libdw())
        run_libdw();
    if (now.stack.count == known)
        stack_add_frame(&now.stack, image, now.start.registers.pc);
    now.stack.end = !load_libdw()                                    ? STACK_NEEDS_LIBDW
                    : is_complete(&now.stack, start->is_main_thread) ? STACK_COMPLETE
                    : now.stack.count == FRAME_LIMIT                 ? STACK_TOO_DEEP
                                                                     : STACK_BROKEN;
    read_python(&now.stack, start->python);
    return now.stack;
}

void stack_free(struct stack *stack)
{
    free(stack->frames);
    free(stack->python);
    *stack = (struct stack){0};
}
