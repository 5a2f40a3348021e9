/* Collectives on which two ranks disagree, though nobody is left waiting and all messages fit. The
 * first argument names one, the second says how MPI is started, and a third makes the ranks agree.
 */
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
    MPI_Comm own, inter;
    MPI_Comm_split(comm, rank, 0, &own);
    MPI_Intercomm_create(own, 0, comm, 1 - rank, 0, &inter);
    MPI_Allreduce(in, out, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&own);
}

static void start(int uses_world, int uses_session, MPI_Session *session)
{
    if (uses_session)
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    if (uses_world) {
        MPI_Init(NULL, NULL);
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        return;
    }
    MPI_Group all;
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&all);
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
    int uses_world = strstr(argv[2], "world") != NULL;
    int uses_session = strstr(argv[2], "session") != NULL;
    MPI_Session session = MPI_SESSION_NULL;
    start(uses_world, uses_session, &session);
    MPI_Comm_rank(comm, &rank);
    odd = rank == 0 && argc == 3;
    MPI_Barrier(comm);
    for (unsigned index = 0; index < sizeof cases / sizeof *cases; index++)
        if (strcmp(cases[index].name, argv[1]) == 0)
            cases[index].run();
    MPI_Comm_free(&comm);
    if (uses_world)
        MPI_Finalize();
    return uses_session ? MPI_Session_finalize(&session) : 0;
}
