/* MPI_INFO_ENV and MPI_Info_create_env: how the process was started. */
#pragma once

/* Fills MPI_INFO_ENV. */
int info_env_fill(int thread_level);
