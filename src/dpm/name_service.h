/* MPI_Publish_name and MPI_Lookup_name. Processes see each other's names if they have the same
 * scope and name folder. */
#pragma once

/* The parameter name_scope, or else one that is this job's alone. Spawned jobs inherit it. */
const char *name_service_scope(void);

void name_service_unpublish_all(void);
