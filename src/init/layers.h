/* Starting and ending the layers above point-to-point messaging, from one list. */
#pragma once

struct session;

/* MPI starts running, perhaps not for the first time. The transports are open, and on the first
 * call have not been polled. */
int layers_start(void);

/* The program finalizes a session, or calls MPI_Finalize (NULL). May wait. */
int layers_finalize(struct session *session);

/* The last session has ended, or layers_start has failed. */
void layers_stop(void);
