/* The socket between a process that spawns a job and that job's launcher.
 *
 * The process sends one byte once it is no longer connected to the job. If the socket ends before
 * that, so does the job. The launcher sends its exit status as one byte, so an end without one is a
 * failure, whoever collects the launcher's real status. */
#pragma once

/* Set for the launcher alone. Holds, in hexadecimal, the number of the agent under which the
 * process runs, or nothing. */
#define LIFELINE_VARIABLE "_WEFT_LIFELINE"

enum { LIFELINE_DESCRIPTOR = 3 };
