/* The switch for features that look at every MPI call. While one is on, entry points run the lines
 * that tools/generator/instrumentation.py puts around their core function. */
#pragma once

enum instrument {
    INSTRUMENT_PROFILE = 1 << 0,
    INSTRUMENT_CHECK = 1 << 1,
};

/* A feature sets its bit in its `start` function (init/layers.c). */
extern unsigned instrumentation;
