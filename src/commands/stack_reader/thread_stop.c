#include "commands/stack_reader/thread_stop.h"

#include "base/clock.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WAIT_PERIOD = 200 * MICROSECOND };

static bool read_task_file(pid_t process, pid_t thread, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", process, thread, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = file >= 0 ? read(file, text, size - 1) : -1;
    if (file >= 0)
        close(file);
    text[MAX(got, 0)] = '\0';
    return got > 0;
}

static uint64_t count_switches(pid_t process, pid_t thread)
{
    static const char label[] = "voluntary_ctxt_switches:";
    char text[16 * KIB];
    uint64_t sum = 0;
    read_task_file(process, thread, "status", text, sizeof text);
    for (const char *next = text; (next = strstr(next, label));)
        sum += strtoull(next += sizeof label - 1, NULL, 10);
    return sum;
}

/* The file has "running", or else a number, any arguments, the stack pointer and the pc. */
bool thread_read_blocked(pid_t process, pid_t thread, struct blocked_thread *blocked)
{
    char text[256], *next;
    if (!read_task_file(process, thread, "syscall", text, sizeof text))
        return false;
    *blocked = (struct blocked_thread){.system_call = strtol(text, &next, 10)};
    while (*next == ' ') {
        blocked->sp = blocked->pc;
        blocked->pc = strtoull(next + 1, &next, 16);
    }
    if (blocked->pc)
        blocked->switches = count_switches(process, thread);
    return blocked->pc != 0;
}

bool system_call_survives_stop(long number)
{
    static const long harmless[] = {
        -1,
        SYS_futex,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_restart_syscall,
        SYS_ppoll,
        SYS_pselect6,
        SYS_wait4,
        SYS_waitid,
        SYS_rt_sigsuspend,
#if defined(__x86_64__)
        SYS_poll,
        SYS_select,
        SYS_pause,
        /* These may need undo_interruption. */
        SYS_read,
        SYS_readv,
        SYS_accept,
        SYS_accept4,
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_rt_sigtimedwait,
        SYS_semop,
        SYS_semtimedop,
#endif
    };
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (harmless[i] == number)
            return true;
    return false;
}

bool thread_stop_request(pid_t thread)
{
    return ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0 &&
           ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) == 0;
}

static bool access_registers(int request, pid_t thread, struct user_regs_struct *values)
{
    return ptrace(request, thread, (void *)NT_PRSTATUS, &(struct iovec){values, sizeof *values}) ==
           0;
}

#if defined(__x86_64__)
/* A stop makes epoll_wait and a few others fail with EINTR (see signal(7)). With the kernel's own
 * code in its place they begin again, unless a handler runs. A close has taken effect all the same.
 */
static void undo_interruption(pid_t thread, struct user_regs_struct *values)
{
    enum { RESTART_UNLESS_HANDLED = 514 };
    if ((long)values->orig_rax < 0 || values->orig_rax == SYS_close || (long)values->rax != -EINTR)
        return;
    values->rax = -RESTART_UNLESS_HANDLED;
    access_registers(PTRACE_SETREGSET, thread, values);
}
#endif

static bool read_registers(pid_t thread, struct registers *registers)
{
    struct user_regs_struct now;
    if (!access_registers(PTRACE_GETREGSET, thread, &now))
        return false;
#if defined(__x86_64__)
    *registers =
        (struct registers){now.rip,
                           {now.rax, now.rdx, now.rcx, now.rbx, now.rsi, now.rdi, now.rbp, now.rsp,
                            now.r8, now.r9, now.r10, now.r11, now.r12, now.r13, now.r14, now.r15}};
    undo_interruption(thread, &now);
#elif defined(__aarch64__)
    registers->pc = now.pc;
    memcpy(registers->general, now.regs, sizeof now.regs);
    registers->general[REGISTER_SP] = now.sp;
#endif
    return registers->pc != 0;
}

bool thread_stop_await(int64_t deadline, struct stopped_thread *stopped)
{
    int status;
    pid_t thread;
    while ((thread = waitpid(-1, &status, __WALL | WNOHANG)) == 0 && clock_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = WAIT_PERIOD}, NULL);
    if (thread <= 0)
        return false;
    *stopped = (struct stopped_thread){.thread = thread};
    if (WIFSTOPPED(status)) {
        stopped->signal = status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
        stopped->has_registers = read_registers(thread, &stopped->registers);
    }
    return true;
}

void thread_complete_transfer(const struct stopped_thread *stopped, uint64_t completion)
{
#if defined(__x86_64__)
    struct user_regs_struct now;
    if (!completion || stopped->signal ||
        !access_registers(PTRACE_GETREGSET, stopped->thread, &now))
        return;
    long number = (long)now.orig_rax;
    bool is_transfer = number == SYS_write || number == SYS_writev || number == SYS_sendto ||
                       number == SYS_sendmsg || number == SYS_recvfrom || number == SYS_read ||
                       number == SYS_getrandom;
    /* A `syscall` instruction leaves its end in rcx, unless a handler is now about to run. */
    if (!is_transfer || (long)now.rax <= 0 || now.rcx != now.rip)
        return;
    now.r11 = now.orig_rax;
    now.orig_rax = -1;
    now.rip = completion;
    access_registers(PTRACE_SETREGSET, stopped->thread, &now);
#endif
    (void)stopped, (void)completion;
}

void thread_resume(const struct stopped_thread *stopped)
{
    ptrace(PTRACE_DETACH, stopped->thread, NULL, (void *)(intptr_t)stopped->signal);
}
