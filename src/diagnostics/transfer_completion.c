#include "diagnostics/transfer_completion.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
/* The program expects every other register, and errno, to survive its system call. So this code
 * calls neither libc nor a sanitizer, and uses no vector register. */
#define BARE                                                                                       \
    __attribute__((target("general-regs-only"), no_sanitize("address", "thread", "undefined")))

struct system_call {
    long number, result, arguments[6];
};

static BARE long call(long number, long first, long second, long third, long fourth, long fifth)
{
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Elsewhere a short count has a reason of its own. */
static BARE bool is_blocking_stream(long file)
{
    int type = 0;
    socklen_t size = sizeof type;
    if (call(SYS_fcntl, file, F_GETFL, 0, 0, 0) & O_NONBLOCK)
        return false;
    call(SYS_getsockopt, file, SOL_SOCKET, SO_TYPE, (long)&type, (long)&size);
    return type == SOCK_STREAM || call(SYS_fcntl, file, F_GETPIPE_SZ, 0, 0, 0) > 0;
}

/* /dev/zero, /dev/random and /dev/urandom have the same numbers on every Linux. */
static BARE bool is_endless_device(long file)
{
    enum { ZERO = 0x105, RANDOM = 0x108, URANDOM = 0x109 };
    struct stat status;
    status.st_mode = status.st_rdev = 0; /* an initialiser might call memset */
    call(SYS_fstat, file, (long)&status, 0, 0, 0);
    return S_ISCHR(status.st_mode) &&
           (status.st_rdev == ZERO || status.st_rdev == RANDOM || status.st_rdev == URANDOM);
}

/* Stops where the whole call would have: at an error, a time limit or a signal's handler. */
static BARE void transfer_rest(struct system_call *cut, const struct iovec *parts, size_t count,
                               long number, long flags)
{
    size_t done = cut->result;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        if (done >= part->iov_len) {
            done -= part->iov_len;
            continue;
        }
        long file = cut->arguments[0], rest = (long)(part->iov_len - done);
        if (!(number == SYS_read ? is_endless_device(file) : is_blocking_stream(file)))
            return;
        long moved = call(number, file, (long)part->iov_base + (long)done, rest, flags, 0);
        cut->result += moved > 0 ? moved : 0;
        if (moved != rest)
            return;
        done = 0;
    }
}

static BARE void get_rest_of_random(struct system_call *cut)
{
    long done = cut->result, rest = cut->arguments[1] - done;
    long got = call(SYS_getrandom, cut->arguments[0] + done, rest, cut->arguments[2], 0, 0);
    cut->result += got > 0 ? got : 0;
}

/* Global, so that it keeps its name under link-time optimisation. */
void transfer_complete(struct system_call *cut);

BARE __attribute__((used)) void transfer_complete(struct system_call *cut)
{
    const long *arguments = cut->arguments, plain = MSG_NOSIGNAL | MSG_MORE | MSG_WAITALL;
    const struct iovec whole = {(void *)arguments[1], arguments[2]};
    const struct msghdr *message = whole.iov_base;
    int flags = (int)arguments[cut->number == SYS_sendmsg ? 2 : 3];
    if (cut->number == SYS_getrandom)
        get_rest_of_random(cut);
    else if (cut->number == SYS_write || cut->number == SYS_read)
        transfer_rest(cut, &whole, 1, cut->number, 0);
    else if (cut->number == SYS_writev)
        transfer_rest(cut, whole.iov_base, whole.iov_len, SYS_write, 0);
    else if (flags & ~plain)
        return;
    else if (cut->number == SYS_sendto)
        transfer_rest(cut, &whole, 1, SYS_sendto, flags | MSG_NOSIGNAL);
    else if (cut->number == SYS_sendmsg)
        transfer_rest(cut, message->msg_iov, message->msg_iovlen, SYS_sendto, flags | MSG_NOSIGNAL);
    else if (cut->number == SYS_recvfrom && (flags & MSG_WAITALL))
        transfer_rest(cut, &whole, 1, SYS_recvfrom, flags);
}

/* Not to be called. It takes the registers as a system call that succeeded has left them, with its
 * number in r11 and the address to go on from in rcx. Those two are lost in any system call. */
void transfer_completion(void);

/* Builds a struct system_call below the red zone. The unwind rules let stacks be read meanwhile. */
__asm__(".pushsection .text\n"
        ".globl transfer_completion\n"
        ".hidden transfer_completion\n"
        ".type transfer_completion, @function\n"
        "transfer_completion:\n"
        ".cfi_startproc\n"
        ".cfi_def_cfa %rsp, 0\n"
        ".cfi_register %rip, %rcx\n"
        "lea -128(%rsp), %rsp; .cfi_adjust_cfa_offset 128\n"
        "push %rcx; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rip, 0\n"
        "pushfq; .cfi_adjust_cfa_offset 8\n"
        "push %rbp; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rbp, 0\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "push %r9; push %r8; push %r10; push %rdx; push %rsi; push %rdi; push %rax; push %r11\n"
        "mov %rsp, %rdi\n"
        "and $-16, %rsp\n"
        "call transfer_complete\n"
        "lea -64(%rbp), %rsp\n"
        "pop %r11; pop %rax; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9\n"
        "pop %rbp; .cfi_def_cfa %rsp, 144; .cfi_restore %rbp\n"
        "popfq; .cfi_adjust_cfa_offset -8\n"
        "pop %rcx; .cfi_adjust_cfa_offset -8; .cfi_register %rip, %rcx\n"
        "lea 128(%rsp), %rsp; .cfi_adjust_cfa_offset -128\n"
        "notrack jmp *%rcx\n"
        ".cfi_endproc\n"
        ".size transfer_completion, . - transfer_completion\n"
        ".popsection");
#endif

/* A function, as under link-time optimisation an archive's index lacks the assembler's symbols. */
uint64_t transfer_completion_address(void)
{
#if defined(__x86_64__)
    return (uintptr_t)transfer_completion;
#else
    return 0;
#endif
}
