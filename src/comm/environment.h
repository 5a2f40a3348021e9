/* What a process can learn about how it was started. */
#pragma once

/* The kinds of memory that buffers may be in. */
#define MEMORY_KINDS_KEY "mpi_memory_alloc_kinds"
#define MEMORY_KINDS "mpi,system"

/* Fills MPI_INFO_ENV. */
int environment_publish(int thread_level);
