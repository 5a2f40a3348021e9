/* Dynamic process management, as start-up and finalizing see it. */
#pragma once

void dpm_init(void);
void dpm_stop(void);
