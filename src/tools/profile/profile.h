/* `mpiexec --profile` and `--trace`. While the job runs, each rank only counts for itself:
 * call_timer.c its calls, traffic.c what they send, and timeline.c when. At the end gather.c brings
 * that to rank 0, which writes the page and the trace. If the job ends early, mpiexec does that
 * (launcher/frontend/early_profile.h). */
#pragma once

/* In MPI_Finalize, in place of engine_barrier: also times that, and then writes the files. */
int profile_final_barrier(void);

int profile_start(void);
