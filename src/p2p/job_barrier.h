/* A barrier over the whole job by Weft's own frames. Unlike a launcher's, it may last any time. */
#pragma once

int job_barrier(void);

void job_barrier_start(void);
