/* One-sided communication, as start-up sees it. */
#pragma once

void rma_init(void);
