/* Keeps the default binding from doing harm that could not be seen at the start. A rank whose
 * threads keep waiting for its CPUs, because they are too many or because other work runs there,
 * gets all of the job's CPUs. It gets its share back later, after twice as long each time.
 *
 * Ranks that outnumber the CPUs begin unbound, and have their shares only while the job gets nearly
 * all of its CPUs' time. */
#pragma once

#include "hardware/cpus.h"

/* `shares` has a mask for each rank of ranks.h. Both must stay. */
void binding_monitor_start(const struct cpu_mask *allowed, const struct cpu_mask *shares);
