/* What a process can learn about how it was started. */
#pragma once

/* Fills MPI_INFO_ENV. */
int environment_publish(int thread_level);
