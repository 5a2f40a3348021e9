/* What the parts of checking need from each other, and entry points do not. */
#pragma once

#include "objects/comm.h"
#include "tools/check/check.h"
#include "tools/check/finding.h"

void flights_start(void);

/* Reports the requests that the program has not finished or freed. */
void flights_report_left(void);

void handles_start(void);

/* The program has given up the handle of a request that goes on to live in the pool. */
void handle_retire_request(struct request *request);

/* Reports the handle that this thread's call has refused, if it was freed. */
void handles_report_refused(void);

/* Reports the handles of a kind that the program has not freed. */
void handles_report_left(enum object_kind kind);

void epochs_report_error(int error);

/* Its slot counts the collectives that have been checked on a communicator. */
extern struct comm_extension check_extension;
