/* The tool information interface, MPI_T. Control variables are the table of parameters; performance
 * variables and events both come from the table of counters. An index is a position in its table.
 *
 * These calls return WEFT_T_ERR_ values as they are. Handles are pointers, which are looked up
 * before they are followed. */
#pragma once

#include "base/compiler.h"
#include "tools/mpit/calls.h"

/* Both give WEFT_T_ERR_NOT_INITIALIZED outside MPI_T_init_thread and MPI_T_finalize. */
int mpit_check_initialized(void);
int mpit_check_index(int index, size_t count);

bool mpit_is_threaded(void);

/* Every output of a get_info call is optional. */
#define SET_OPTIONAL(output, value) ((output) ? (void)(*(output) = (value)) : (void)0)

/* Gives as much of the text as fits, and the size of that with its terminator; or, without a
 * buffer, the size of all of it. */
void mpit_return_string(const char *text, char *buffer, int *size);

int mpit_find_counter(const char *name, int *index);

/* For the last MPI_T_finalize. */
void pvar_sessions_clear(void);
void event_registrations_clear(void);
