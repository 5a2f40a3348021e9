/* Random correct collectives on random groups, while each rank ends its session and begins another
 * at times of its own. With the argument 1, the world model is in use for some of that time. */
#include "check.h"

#include <mpi.h>

enum { ROUNDS = 60, MOST_RANKS = 8 };

static int rank, size;
static MPI_Session session;

static void add_pairs(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i++)
        ((int *)out)[i] += ((int *)in)[i];
}

static void reduce_types_of_one_signature(MPI_Comm comm, int members)
{
    MPI_Op op;
    MPI_Datatype two;
    int pair[2] = {1, 2};
    MPI_Op_create(add_pairs, 1, &op);
    MPI_Type_contiguous(2, MPI_INT, &two);
    MPI_Type_commit(&two);
    MPI_Allreduce(MPI_IN_PLACE, pair, 1, rank % 2 ? MPI_2INT : two, op, comm);
    CHECK_EQUAL(pair[1], 2 * members);
    MPI_Type_free(&two);
    MPI_Op_free(&op);
}

static void reduce_between_halves(MPI_Comm comm, int own, int members)
{
    MPI_Comm half, inter;
    int one = 1, sum = 0;
    MPI_Comm_split(comm, own % 2, 0, &half);
    MPI_Intercomm_create(half, 0, comm, 1 - own % 2, 0, &inter);
    int root = own % 2 ? 0 : own == 0 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, root, inter);
    CHECK_EQUAL(sum, own == 0 ? members / 2 : 0);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void call_collective(MPI_Comm comm, uint64_t choice)
{
    int own, members, one = 1, all[MOST_RANKS];
    MPI_Request request;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &members);
    int root = (int)(choice / 8 % (uint64_t)members);
    switch (choice % 8) {
    case 0:
        MPI_Bcast(&one, own % 2 ? 1 : (int)sizeof one, own % 2 ? MPI_INT : MPI_PACKED, root, comm);
        break;
    case 1:
        MPI_Igather(&one, 1, MPI_INT, all, 1, MPI_INT, root, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case 2:
        MPI_Scan_init(&one, all, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
        break;
    case 3:
        MPI_Allreduce(&one, all, 0, own % 2 ? MPI_INT : MPI_DOUBLE, MPI_SUM, comm);
        break;
    case 4:
        reduce_types_of_one_signature(comm, members);
        break;
    case 5:
        if (members > 1)
            reduce_between_halves(comm, own, members);
        break;
    default:
        MPI_Reduce(&one, all, 1, MPI_INT, MPI_MAX, root, comm);
    }
}

static MPI_Comm make_comm(uint64_t members)
{
    int ranks[MOST_RANKS], count = 0;
    MPI_Group all, group;
    MPI_Comm comm;
    for (int other = 0; other < size; other++)
        if (members >> other & 1)
            ranks[count++] = other;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, count, ranks, &group);
    MPI_Comm_create_from_group(group, "some", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    return comm;
}

/* All ranks draw the same numbers. */
static void run_round(void)
{
    uint64_t members = random_next(), calls = random_next(), restarters = random_next();
    if (members >> rank & 1) {
        MPI_Comm comm = make_comm(members);
        for (; calls; calls >>= 8)
            call_collective(comm, calls & 255);
        MPI_Comm_free(&comm);
    }
    if (restarters >> rank & 1) {
        MPI_Session_finalize(&session);
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    }
}

/* The even ranks have no session open when the world model ends, with its shared segments still in
 * place. */
static void use_world(void)
{
    MPI_Init(NULL, NULL);
    for (int round = 0; round < ROUNDS / 4; round++) {
        call_collective(MPI_COMM_WORLD, random_next() & 255);
        run_round();
    }
    if (rank % 2 == 0)
        MPI_Session_finalize(&session);
    MPI_Finalize();
    if (rank % 2 == 0)
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
}

int main(int count, char **words)
{
    MPI_Group all;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &rank);
    MPI_Group_size(all, &size);
    MPI_Group_free(&all);
    CHECK(count == 2 && size <= MOST_RANKS);
    random_seed(0);
    for (int round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS / 2 && *words[1] == '1')
            use_world();
        run_round();
    }
    return MPI_Session_finalize(&session);
}
