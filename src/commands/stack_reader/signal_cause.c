#include "commands/stack_reader/signal_cause.h"

#include <inttypes.h>
#include <signal.h>

/* Linux maps nothing below this, and the MPI constants that stand for addresses are small too. */
enum { NULL_REGION = 64 * KIB };

/* How far below the stack pointer a call or a probe reaches, and how far a copy may skip ahead. */
enum { STACK_REACH = 64 * KIB, COPY_REACH = MIB, LARGEST_SCALAR = 64 };

static bool allows(const struct mapping *mapping, enum memory_access access)
{
    return mapping && mapping->is_readable && (mapping->is_writable || access != ACCESS_WRITE);
}

static bool is_overflow(const struct crash_record *record, const struct process_image *image)
{
    uint64_t top = record->registers.general[REGISTER_SP];
    if (record->signal != SIGSEGV || record->address + STACK_REACH < top)
        return false;
    return record->address <= top || !allows(process_image_mapping(image, top), ACCESS_WRITE);
}

/* Whether a walk through memory from `start` would first fail at about the faulting address. */
static bool leads_to_fault(uint64_t start, const struct crash_record *record,
                           const struct process_image *image)
{
    uint64_t end = start;
    for (const struct mapping *mapping;
         end <= record->address &&
         allows(mapping = process_image_mapping(image, end), record->access);)
        end = mapping->end;
    return end > record->address || record->address - end < COPY_REACH;
}

/* False if none is to blame. */
static bool print_argument(FILE *stream, const struct crash_record *record,
                           const struct process_image *image, const struct mpi_function *call)
{
    const char *nearest = NULL;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < CALL_ARGUMENT_LIMIT && call->arguments[i].name; i++) {
        uint64_t start = record->arguments[i], distance = record->address - start;
        if (start == 0 || start > record->address || distance >= least ||
            (record->access == ACCESS_WRITE && !call->arguments[i].is_written))
            continue;
        if (call->arguments[i].has_any_length ? leads_to_fault(start, record, image)
                                              : distance < LARGEST_SCALAR) {
            nearest = call->arguments[i].name;
            least = distance;
        }
    }
    if (nearest && least == 0)
        fprintf(stream, "; that is the argument %s", nearest);
    else if (nearest)
        fprintf(stream, "; that is %" PRIu64 " bytes past the start of the argument %s", least,
                nearest);
    return nearest != NULL;
}

/* The CPU gives no address for a pointer that is out of all range. */
static void print_wild_arguments(FILE *stream, const struct crash_record *record,
                                 const struct process_image *image, const struct mpi_function *call)
{
    for (int i = 0; i < CALL_ARGUMENT_LIMIT && call->arguments[i].name; i++) {
        uint64_t address = record->arguments[i];
        if (address + 1 > NULL_REGION && !process_image_mapping(image, address))
            fprintf(stream, "; the argument %s is 0x%" PRIx64 ", where nothing is mapped",
                    call->arguments[i].name, address);
    }
}

static const char *describe_address(const struct crash_record *record,
                                    const struct mapping *mapping)
{
    if (record->signal == SIGBUS)
        return record->code == BUS_ADRALN ? "is not aligned"
               : record->code != BUS_ADRERR
                   ? "has a hardware error"
                   : "has no page behind it, as in a file that is too short or on a full disk";
    if (!mapping)
        return record->address < NULL_REGION ? "is at or near a null pointer" : "is not mapped";
    if (record->address == record->registers.pc)
        return "holds no code";
    return mapping->is_readable && !mapping->is_writable ? "is read-only" : "is protected";
}

static void print_bad_access(FILE *stream, const struct crash_record *record,
                             const struct process_image *image, const struct stack_text *stack)
{
    const struct mpi_function *call = stack->call;
    bool has_arguments = call && strcmp(call->name, record->call) == 0, is_explained = false;
    if (record->code == SI_KERNEL) {
        fputs("access to an address that is out of range or not aligned", stream);
        if (has_arguments)
            print_wild_arguments(stream, record, image, call);
    } else if (is_overflow(record, image)) {
        fprintf(stream,
                "stack overflow at address 0x%" PRIx64 "; %s, or keep large arrays off the stack",
                record->address,
                record->is_main_thread ? "raise `ulimit -s`" : "give the thread a larger stack");
        return;
    } else {
        const char *verb = record->address == record->registers.pc ? "jump to"
                           : record->access == ACCESS_WRITE        ? "write to"
                           : record->access == ACCESS_READ         ? "read of"
                                                                   : "access to";
        fprintf(stream, "%s address 0x%" PRIx64 ", which %s", verb, record->address,
                describe_address(record, process_image_mapping(image, record->address)));
        is_explained = has_arguments && print_argument(stream, record, image, call);
    }
    if (stack->is_in_fortran_binding)
        fputs("; check that the call has all its arguments, including ierror", stream);
    else if (stack->is_in_weft && !is_explained)
        fputs("; check the buffers that MPI was given, also by nonblocking calls", stream);
}

static const char *describe_arithmetic(int code)
{
    static const char *const causes[] = {[FPE_INTDIV] = "integer division by zero",
                                         [FPE_INTOVF] = "integer overflow",
                                         [FPE_FLTDIV] = "floating-point division by zero",
                                         [FPE_FLTOVF] = "floating-point overflow",
                                         [FPE_FLTUND] = "floating-point underflow",
                                         [FPE_FLTRES] = "inexact floating-point result",
                                         [FPE_FLTINV] = "invalid floating-point operation"};
    return (size_t)code < COUNT_OF(causes) && causes[code] ? causes[code] : "";
}

void signal_cause_print(FILE *stream, const struct crash_record *record,
                        const struct process_image *image, const struct stack_text *stack)
{
    if (!record->has_origin)
        return;
    if (record->code <= 0) {
        if (record->code == SI_USER && record->sender > 0 && record->sender != image->pid)
            fprintf(stream, "sent by process %d", record->sender);
    } else if (record->signal == SIGSEGV || record->signal == SIGBUS) {
        print_bad_access(stream, record, image, stack);
    } else if (record->signal == SIGFPE) {
        fputs(describe_arithmetic(record->code), stream);
    } else if (record->signal == SIGILL) {
        fputs("illegal instruction; check that the code was compiled for this CPU", stream);
    }
}
