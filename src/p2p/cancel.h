/* Cancelling; the rest is in p2p/p2p.h. */
#pragma once

struct request;

/* Completes, as cancelled, a send that is pending although its receiver has refused it. */
void p2p_let_go_if_refused(struct request *request);

void cancel_start(void);
