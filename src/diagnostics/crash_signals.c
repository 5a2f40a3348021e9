#include "diagnostics/crash_signals.h"

#include "base/parameter.h"
#include "diagnostics/crash_report.h"
#include "diagnostics/jvm_crash_log.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>

static const int fatal_signals[] = {SIGSEGV, SIGBUS,  SIGFPE, SIGILL,
                                    SIGABRT, SIGTRAP, SIGSYS, SIGXCPU};
static struct sigaction before[COUNT_OF(fatal_signals)];

/* A JVM has handlers and a crash log of its own. */
extern void create_jvm(void) __asm__("JNI_CreateJavaVM")
    __attribute__((weak, visibility("default")));

static enum memory_access access_of(const ucontext_t *context)
{
#if defined(__x86_64__)
    enum { PAGE_FAULT = 14, BY_WRITE = 2 };
    const greg_t *registers = context->uc_mcontext.gregs;
    if (registers[REG_TRAPNO] == PAGE_FAULT)
        return registers[REG_ERR] & BY_WRITE ? ACCESS_WRITE : ACCESS_READ;
#endif
    (void)context;
    return ACCESS_UNKNOWN;
}

static void record_origin(struct crash_record *record, const siginfo_t *origin,
                          const ucontext_t *context)
{
    record->has_origin = true;
    record->code = origin->si_code;
    record->sender = origin->si_code <= 0 ? origin->si_pid : 0;
    record->address = (uintptr_t)origin->si_addr;
    record->access = access_of(context);
    registers_from_context(&record->registers, context);
}

/* Apart, since the program's own signal stack may be small. */
static NOINLINE void report_from_here(struct crash_record *record)
{
    ucontext_t context = {0};
    getcontext(&context);
    registers_from_context(&record->registers, &context);
    crash_report_signal(record);
}

/* Then a return from the handler runs the instruction again, and a core file shows the fault. */
static bool will_recur(const struct crash_record *record)
{
    int number = record->signal;
    return record->has_origin && record->code > 0 &&
           (number == SIGSEGV || number == SIGFPE || number == SIGILL ||
            (number == SIGBUS && record->code != BUS_MCEERR_AO));
}

/* `origin` is NULL if it is not known. */
static void report_and_die(int number, const siginfo_t *origin, const void *context)
{
    struct crash_record record = {.signal = number};
    if (origin) {
        record_origin(&record, origin, context);
        crash_report_signal(&record);
    } else {
        report_from_here(&record);
    }
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        if (fatal_signals[i] == number)
            sigaction(number, &before[i], NULL);
    if (!will_recur(&record))
        raise(number);
}

/* A later handler may call this one with any arguments, and signal() may have put it back. One that
 * does so for SIGXCPU has taken the warning, and means to go on, as to write a checkpoint. */
static void handle(int number, siginfo_t *origin, void *context)
{
    int saved_errno = errno;
    struct sigaction now = {0};
    sigaction(number, NULL, &now);
    if (now.sa_sigaction == handle)
        report_and_die(number, now.sa_flags & SA_SIGINFO ? origin : NULL, context);
    else if (jvm_stop_chaining(&now))
        now.sa_sigaction(number, origin, context);
    else if (number != SIGXCPU)
        report_and_die(number, NULL, NULL);
    errno = saved_errno;
}

/* gfortran's handler only prints a backtrace of its own and dies, so it can as well run second. */
static bool may_replace(const struct sigaction *action)
{
    void *handler;
    Dl_info owner;
    memcpy(&handler, &action->sa_handler, sizeof handler);
    return action->sa_handler == SIG_DFL ||
           (dladdr(handler, &owner) && strstr(basename(owner.dli_fname), "libgfortran"));
}

/* For when the stack has overflowed. The program's handlers may come to use it, so it is large; its
 * pages cost nothing until then. */
static void provide_signal_stack(void)
{
    static char memory[256 * KIB];
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && (present.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL);
}

void crash_signals_install(void)
{
    if (!parameters.crash_stacks || create_jvm)
        return;
    crash_report_prepare();
    provide_signal_stack();
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    /* None of the program's handlers may run meanwhile. SIGTERM is ignored, not kept for later. */
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGTERM);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        if (sigaction(fatal_signals[i], NULL, &before[i]) == 0 && may_replace(&before[i]))
            sigaction(fatal_signals[i], &action, NULL);
}
