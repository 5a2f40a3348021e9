/* The registers from which a thread's stack is unwound, by their numbers in DWARF. */
#pragma once

#include "base/compiler.h"

#include <string.h>
#include <ucontext.h>

#if defined(__x86_64__)
enum { REGISTER_SP = 7, REGISTER_COUNT = 16 };
#elif defined(__aarch64__)
enum { REGISTER_LINK = 30, REGISTER_SP = 31, REGISTER_COUNT = 32 };
#else
enum { REGISTER_SP, REGISTER_COUNT };
#endif

struct registers {
    uint64_t pc; /* 0 on another kind of CPU */
    uint64_t general[REGISTER_COUNT];
};

static inline void registers_from_context(struct registers *registers, const ucontext_t *context)
{
#if defined(__x86_64__)
    static const uint8_t order[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    registers->pc = context->uc_mcontext.gregs[REG_RIP];
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->general[i] = context->uc_mcontext.gregs[order[i]];
#elif defined(__aarch64__)
    registers->pc = context->uc_mcontext.pc;
    memcpy(registers->general, context->uc_mcontext.regs, sizeof context->uc_mcontext.regs);
    registers->general[REGISTER_SP] = context->uc_mcontext.sp;
#else
    (void)context;
    *registers = (struct registers){0};
#endif
}
