/* Between a dying rank (crash_report.c) and the stack reader (commands/stack_reader).
 *
 * A process that has crashed can trust neither its heap nor its locks, so another one unwinds its
 * stack. The first rank on a host to die listens on SOCKET_CRASH, and starts the reader with that
 * socket as its standard input. All that die meanwhile share it, so each file is read only once.
 *
 *   rank:   a struct crash_record, with its own /proc/self/maps and /proc/self/mem. Descriptors
 *           that it has opened itself need none of a debugger's rights.
 *   reader: a byte, which is 1 if another rank has come with the same message.
 *   reader: the report, for the rank to send to mpiexec. Under another launcher there is none, and
 *           the reader prints it. Then it closes the connection, and the rank goes on dying.
 *
 * A report is text. Its first line is the cause, and its second the details, which may differ among
 * ranks that die alike. Each further line is a frame, from the innermost outwards. */
#pragma once

#include "diagnostics/call_arguments.h"
#include "diagnostics/rank_status.h"
#include "diagnostics/registers.h"

#define STACK_READER_PATH "lib/weft/stack_reader"
#define STACK_READER_CRASH_FLAG "--crash"

enum { CRASH_PROTOCOL_VERSION = 1, CRASH_REPORT_LIMIT = 8192 };
enum { CRASH_MAPS, CRASH_MEMORY, CRASH_DESCRIPTORS };

enum memory_access { ACCESS_UNKNOWN, ACCESS_READ, ACCESS_WRITE };

struct crash_record {
    uint32_t version;
    int32_t rank, local_size;
    uint32_t has_agent, is_main_thread;
    struct registers registers;

    /* The thread's latest MPI call, which it may have left. */
    char call[CALL_NAME_SIZE];
    uint64_t call_site, arguments[CALL_ARGUMENT_LIMIT];
    uint64_t python, current_call; /* as in struct python_thread */

    int32_t signal;      /* 0 for an error */
    uint32_t has_origin; /* the rest of the signal's members are known */
    int32_t code, sender;
    uint32_t access;
    uint64_t address;

    char error[CALL_NAME_SIZE]; /* such as "MPI_ERR_RANK"; "" for MPI_Abort */
    uint64_t message_hash;
};
