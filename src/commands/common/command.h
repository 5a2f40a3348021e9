/* What the commands share in ending, or in handing over to another program. */
#pragma once

/* Reports an error, if it is one, and gives the exit status for it. */
int command_status(int error);

/* Replaces this process, searching PATH. Otherwise says why not, and gives a shell's status. */
int command_execute(char *const words[], char *const environment[], const char *advice);
