/* The barriers over the whole job, at its start and its end. They need no communicator. */
#pragma once

/* The barrier of MPI_Init, after which every rank has published its address. The first half is
 * optional: it enters the barrier and waits briefly without polling the transports. The second is
 * an ordinary wait, so that a deadlock with a rank that uses only sessions is found. */
int job_join_begin(void);
int job_join_wait(void);

/* Makes progress until every rank has called this. Where the launcher's barrier has a time limit,
 * the ranks first meet by active messages, which have none. */
int job_barrier(void);

void job_barrier_start(void);
