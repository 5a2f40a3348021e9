/* Notices when the program loads a driver, which it may do at any time.
 *
 * The dynamic linker adds each library to the end of a list. Weft loads an empty one of its own,
 * the marker, so that one load tells whether any has come since. Holding on to the program's last
 * library would serve too, but the program could then not unload that. */
#pragma once

#include "accelerator/driver.h"

#include <stdatomic.h>

/* Points to the marker's link to the next library, or else to something that is not NULL. */
extern void *const *_Atomic next_library;

static ALWAYS_INLINE bool driver_may_be_loaded(void)
{
    return __atomic_load_n(atomic_load_explicit(&next_library, memory_order_acquire),
                           __ATOMIC_RELAXED) != NULL;
}

/* Sets `driver` if the program has loaded one. Needs no lock. */
int driver_detect(void);

/* Whether this process may ever have a device buffer. */
bool host_may_have_device(void);
