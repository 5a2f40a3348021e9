/* Cancelling; the rest is in p2p/p2p.h. */
#pragma once

void cancel_start(void);
