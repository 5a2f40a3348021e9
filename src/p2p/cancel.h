/* Cancelling sends whose receiver will not answer. The ordinary calls are in p2p/p2p.h. */
#pragma once

#include <stdbool.h>

struct request;

/* Completes, as cancelled, a send that is pending although its receiver has refused it. */
void p2p_cancel_if_refused(struct request *request);

/* Grants the cancellations that wait for an answer from a process which has exited, and whose
 * frames have all been handled. Says whether there were any. */
bool cancel_sends_to_exited(bool (*has_exited)(int process));

void cancel_start(void);
