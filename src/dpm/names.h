/* Published names. Processes see each other's if they have the same scope and name folder. */
#pragma once

/* The parameter name_scope, or else one that is this job's alone. Spawned jobs inherit it. */
const char *names_scope(void);

void names_unpublish_all(void);
