/* Sessions and their process sets. */
#pragma once

#define PSET_WORLD "mpi://WORLD"
#define PSET_SELF "mpi://SELF"
