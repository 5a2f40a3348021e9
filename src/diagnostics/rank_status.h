/* The status of a rank, and a listing of many that fits a screen however many there are. */
#pragma once

#include "diagnostics/source_lines.h"

#include <stdio.h>

enum { CALL_NAME_SIZE = 48, WAIT_REASON_TEXT_SIZE = 256 };

enum rank_state {
    RANK_UNKNOWN,
    RANK_NOT_STARTED, /* it has yet to call MPI_Init */
    RANK_STARTING,
    RANK_OUTSIDE, /* the call is its latest */
    RANK_INSIDE,
    RANK_WAITING,
    RANK_POLLING,
    RANK_STOPPED,
    RANK_ENDED,
    RANK_STATES
};

/* Travels between processes as it is. */
struct rank_status {
    int32_t rank;
    uint32_t state;
    char call[CALL_NAME_SIZE];
    char object[256]; /* with `offset`, the code_address of the call; may be "" */
    uint64_t offset;
    char reason[WAIT_REASON_TEXT_SIZE]; /* "for a message from ...", or "" */
};

void rank_status_set_place(struct rank_status *status, struct code_address address);

/* As source_describe, but "" if the place is not known. */
const char *rank_status_place(const struct rank_status *status, char text[SOURCE_TEXT_SIZE]);

/* Makes text from a program, or from another process, safe to print on one line. */
void text_sanitize(char *text, size_t size);

/* Does that for a record from another process, and brings its state into range. */
void rank_status_sanitize(struct rank_status *status);

/* Prints indented lines, with ranks whose text is the same folded into one. The records lie
 * `stride` bytes apart, by rising rank. */
void rank_status_print(FILE *stream, const struct rank_status *first, size_t stride, int count);
