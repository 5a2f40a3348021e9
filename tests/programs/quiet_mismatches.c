/* Collectives on which two ranks disagree, though nobody is left waiting and all messages fit. The
 * first argument names one, and a second argument makes the ranks agree. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

static int rank, odd, in[2], out[2]; /* `odd` is 1 on the rank that errs */
static MPI_Comm comm;

static void empty_block(void)
{
    MPI_Gatherv(in, 1, MPI_INT, out, (int[]){1, !odd}, (int[]){0, 1}, MPI_INT, 0, comm);
}

static void empty_reduction(void)
{
    MPI_Reduce(in, out, !odd, MPI_INT, MPI_SUM, 0, comm);
}

static void empty_broadcast(void)
{
    MPI_Bcast(in, !odd, MPI_INT, 1, comm);
}

static void types(void)
{
    MPI_Allreduce(in, out, 1, odd ? MPI_FLOAT : MPI_INT, MPI_SUM, comm);
}

static void roots_long_ago(void)
{
    usleep(50000); /* so that the other rank has stopped polling too */
    MPI_Bcast(in, 1, MPI_INT, !odd, comm);
    for (int call = 0; call < 40; call++)
        MPI_Scan(in, out, 0, MPI_INT, MPI_SUM, comm);
}

static void persistent_ops(void)
{
    MPI_Request request;
    MPI_Allreduce_init(in, out, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

static void intercommunicator_ops(void)
{
    MPI_Comm inter;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, 1 - rank, 0, &inter);
    MPI_Allreduce(in, out, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, inter);
    MPI_Comm_free(&inter);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"empty_block", empty_block},
                 {"empty_reduction", empty_reduction},
                 {"empty_broadcast", empty_broadcast},
                 {"types", types},
                 {"roots_long_ago", roots_long_ago},
                 {"persistent_ops", persistent_ops},
                 {"intercommunicator_ops", intercommunicator_ops}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    odd = rank == 0 && argc == 2;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(comm);
    for (unsigned index = 0; index < sizeof cases / sizeof *cases; index++)
        if (strcmp(cases[index].name, argv[1]) == 0)
            cases[index].run();
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
