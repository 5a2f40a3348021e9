#include "commands/stack_reader/live_stacks.h"

#include "commands/common/stack_protocol.h"
#include "commands/common/status_reader.h"
#include "commands/stack_reader/frame_names.h"
#include "commands/stack_reader/stack_text.h"
#include "commands/stack_reader/thread_stop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A thread that waits for a disk does not stop until that has answered. */
enum { STOP_LIMIT = SECOND };

struct seen_thread {
    pid_t process, id;
    bool is_awaited, is_stopped;
    struct stopped_thread stop;
    struct stack stack;
    int cause; /* an errno, if it has no frames */
};

static struct seen_thread *threads; /* by process, each beginning with its main thread */
static int thread_count;

static void add_thread(pid_t process, pid_t id)
{
    threads = xreallocarray(threads, thread_count + 1, sizeof *threads);
    threads[thread_count++] = (struct seen_thread){.process = process, .id = id};
}

static void add_other_threads(pid_t process)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *tasks = opendir(path);
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0 && id != process)
            add_thread(process, id);
    }
    if (tasks)
        closedir(tasks);
}

static int open_task_file(const struct seen_thread *thread, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", thread->process, thread->id, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* All zeros before MPI_Init. */
static struct status_page read_status_page(pid_t process)
{
    struct status_reader rank;
    return status_reader_start(&rank, process) == STATUS_READER_READY ? rank.first
                                                                      : (struct status_page){0};
}

static void unwind(struct seen_thread *thread, struct thread_start start)
{
    int memory = open_task_file(thread, "mem");
    int maps = memory >= 0 ? open_task_file(thread, "maps") : -1;
    if (maps < 0) {
        thread->cause = errno;
        if (memory >= 0)
            close(memory);
        return;
    }
    struct process_image image;
    process_image_open(&image, thread->process, maps, memory);
    start.is_main_thread = thread->id == thread->process;
    if (start.is_main_thread)
        start.python =
            (struct python_thread){thread->process, read_status_page(thread->process).python, 0};
    stack_free(&thread->stack);
    if (image.count > 0)
        thread->stack = stack_unwind(&image, &start);
    process_image_close(&image);
}

/* A blocked thread is left in peace if two registers lead through its whole stack, as they do in
 * optimised code. Returns whether to stop it. */
static bool look_without_stopping(struct seen_thread *thread)
{
    struct blocked_thread before, after;
    if (!thread_read_blocked(thread->process, thread->id, &before))
        return true;
    struct thread_start start = {.registers.pc = before.pc, .has_only_sp_and_pc = true};
    start.registers.general[REGISTER_SP] = before.sp;
    unwind(thread, start);
    bool is_blocked = thread_read_blocked(thread->process, thread->id, &after);
    if (!is_blocked || memcmp(&before, &after, sizeof after) != 0) {
        /* It has run meanwhile, so only its first frame is certain. */
        thread->stack.count = MIN(thread->stack.count, 1);
        thread->stack.python_count = 0;
        thread->stack.end = STACK_BROKEN;
    }
    return thread->stack.end != STACK_COMPLETE && system_call_survives_stop(before.system_call) &&
           (!is_blocked || system_call_survives_stop(after.system_call));
}

static struct seen_thread *find_thread(pid_t id)
{
    for (struct seen_thread *thread = threads; thread < threads + thread_count; thread++)
        if (thread->id == id && thread->is_awaited)
            return thread;
    return NULL;
}

/* All are asked before any is awaited, as each has to get a CPU in order to stop. */
static void stop_threads(void)
{
    int awaited = 0;
    for (struct seen_thread *thread = threads; thread < threads + thread_count; thread++) {
        if (!look_without_stopping(thread))
            continue;
        thread->is_awaited = thread_stop_request(thread->id);
        thread->cause = thread->is_awaited ? ETIMEDOUT : errno;
        awaited += thread->is_awaited;
    }
    struct stopped_thread stop;
    while (awaited > 0 && thread_stop_await(clock_now() + STOP_LIMIT, &stop)) {
        struct seen_thread *thread = find_thread(stop.thread);
        if (!thread)
            continue;
        thread->is_awaited = false;
        thread->is_stopped = true;
        thread->stop = stop;
        thread->cause = 0;
        awaited--;
        /* At once, as the thread also goes on if this process is killed. */
        thread_complete_transfer(&stop, read_status_page(thread->process).transfer_completion);
    }
}

static void read_threads(void)
{
    stop_threads();
    for (struct seen_thread *thread = threads; thread < threads + thread_count; thread++)
        if (thread->is_stopped && thread->stop.has_registers)
            unwind(thread, (struct thread_start){.registers = thread->stop.registers});
    /* Only now, as ranks that spin would leave this process little of a CPU. */
    for (const struct seen_thread *thread = threads; thread < threads + thread_count; thread++)
        if (thread->is_stopped)
            thread_resume(&thread->stop);
}

static const char *explain_absence(int cause)
{
    if (cause == EPERM || cause == EACCES)
        return "(cannot be seen: another tracer holds it, or tracing is not allowed)";
    return cause == ETIMEDOUT ? "(cannot be seen: it is busy in the kernel)" : STACK_UNSEEN;
}

static void print_thread(const struct seen_thread *thread)
{
    bool is_main = thread->id == thread->process;
    if (thread->stack.count == 0) {
        if (is_main)
            printf("%s\n", explain_absence(thread->cause));
        return;
    }
    struct stack_text text = stack_describe(&thread->stack, STACK_LIVE, "");
    if (!is_main)
        putchar('\n');
    for (int i = 0; i < text.lines.count; i++)
        puts(text.lines.items[i]);
    if (!is_main)
        puts("(another thread)");
    string_list_clear(&text.lines);
}

void live_stacks_print(const pid_t *processes, int count, bool all_threads)
{
    for (int i = 0; i < count; i++) {
        add_thread(processes[i], processes[i]);
        if (all_threads)
            add_other_threads(processes[i]);
    }
    frame_names_deadline = clock_now() + (int64_t)STACK_READER_SECONDS * SECOND / 2;
    read_threads();
    putchar('\0');
    fflush(stdout);
    for (int i = 0; i < thread_count; i++) {
        print_thread(&threads[i]);
        if (i + 1 == thread_count || threads[i + 1].id == threads[i + 1].process)
            putchar('\0');
    }
}
