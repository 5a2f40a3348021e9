/* Many keys on many communicators, set, deleted and copied at random, agree with a table.
 * ranks: 1 */
#include "check.h"

#include <mpi.h>

enum { COMMS = 10, KEYS = 150, STEPS = 5000 };

static MPI_Comm comms[COMMS];
static int keys[KEYS];
static char values[STEPS], *model[COMMS][KEYS];

static void check_all(int comm)
{
    for (int key = 0; key < KEYS; key++) {
        char *value;
        int found;
        MPI_Comm_get_attr(comms[comm], keys[key], &value, &found);
        CHECK((found ? value : NULL) == model[comm][key]);
    }
}

static void replace_by_copy(int comm, int original)
{
    MPI_Comm copy;
    MPI_Comm_dup(comms[original], &copy);
    MPI_Comm_free(&comms[comm]);
    comms[comm] = copy;
    memmove(model[comm], model[original], sizeof model[comm]);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int comm = 0; comm < COMMS; comm++)
        MPI_Comm_dup(MPI_COMM_SELF, &comms[comm]);
    for (int key = 0; key < KEYS; key++)
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[key], NULL);
    for (int step = 0; step < STEPS; step++) {
        int comm = (int)random_below(COMMS), key = (int)random_below(KEYS);
        model[comm][key] = random_below(3) ? &values[step] : NULL;
        if (model[comm][key])
            MPI_Comm_set_attr(comms[comm], keys[key], model[comm][key]);
        else
            MPI_Comm_delete_attr(comms[comm], keys[key]);
        if (random_below(50) == 0) {
            replace_by_copy(comm, (int)random_below(COMMS));
            check_all(comm);
        }
    }
    for (int comm = 0; comm < COMMS; comm++) {
        check_all(comm);
        MPI_Comm_free(&comms[comm]);
    }
    for (int key = 0; key < KEYS; key++)
        MPI_Comm_free_keyval(&keys[key]);
    MPI_Finalize();
}
