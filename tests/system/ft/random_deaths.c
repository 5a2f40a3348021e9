/* Takes random, checked steps while ranks and hosts die. Each argument is RANK:STEP:DELAY:HOW: that
 * many microseconds into the step, the rank is killed (k), or its host's agent is killed (h) or
 * falls silent (s). Step -1 is MPI_Init, and step STEPS is MPI_Finalize.
 *
 * Where the job outlives its ranks, a step that fails anywhere is taken again on a shrunken
 * communicator. Each rank that comes to the end prints the members and a digest of what was agreed.
 */
#include "recovery.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        if (!succeeded(call))                                                                      \
            return false;                                                                          \
    } while (0)

enum { STEPS = 12, MOST_RANKS = 16, LONGEST = 1 << 16 };

static struct {
    int step, delay;
    char how;
} planned_death = {.step = STEPS + 1};

static int outgoing[LONGEST], incoming[LONGEST];
static int world_rank, length, salt; /* the last two are drawn for each step */
static uint64_t digest;
static MPI_Errhandler handler;

static void fail_host(int unused)
{
    (void)unused;
    kill(getppid(), planned_death.how == 'h' ? SIGKILL : SIGSTOP);
    if (planned_death.how == 's')
        raise(SIGSTOP);
}

static void begin_step(int step)
{
    if (step != planned_death.step)
        return;
    planned_death.step = STEPS + 1;
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                             .sigev_signo = planned_death.how == 'k' ? SIGKILL : SIGALRM};
    signal(SIGALRM, fail_host);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0,
                  &(struct itimerspec){.it_value.tv_nsec = 1 + planned_death.delay * 1000L}, NULL);
}

static bool succeeded(int code)
{
    int kind = class_of(code);
    if (kind && kind != MPIX_ERR_PROC_FAILED && kind != MPIX_ERR_PROC_FAILED_PENDING &&
        kind != MPIX_ERR_REVOKED) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(code, text, &(int){0});
        CHECK_FAIL("rank %d got %s", world_rank, text);
    }
    return kind == MPI_SUCCESS;
}

static bool all_say(MPI_Comm comm, bool truth)
{
    int flag = truth;
    return succeeded(MPIX_Comm_agree(comm, &flag)) && flag;
}

static int value_of(int rank, int index)
{
    return salt + 1000 * rank + index % 997;
}

static void fill(MPI_Comm comm)
{
    for (int i = 0, rank = rank_in(comm); i < length; i++) {
        outgoing[i] = value_of(rank, i);
        incoming[i] = -1;
    }
}

static bool came_from(int rank, const int *values)
{
    for (int i = 0; i < length; i++)
        CHECK_EQUAL(values[i], value_of(rank, i));
    return true;
}

static bool is_sum(int size, const int *values)
{
    for (int i = 0; i < length; i++)
        CHECK_EQUAL(values[i], size * value_of(0, i) + 1000 * size * (size - 1) / 2);
    return true;
}

static bool ring(MPI_Comm comm)
{
    int rank = rank_in(comm), size = size_of(comm), previous = (rank + size - 1) % size;
    TRY(MPI_Sendrecv(outgoing, length, MPI_INT, (rank + 1) % size, 0, incoming, length, MPI_INT,
                     previous, 0, comm, MPI_STATUS_IGNORE));
    return came_from(previous, incoming);
}

static bool any_source(MPI_Comm comm)
{
    int size = size_of(comm), master = salt % size;
    if (rank_in(comm) != master)
        return succeeded(MPI_Ssend(outgoing, length, MPI_INT, master, 1, comm));
    for (int i = 1; i < size; i++) {
        MPI_Request request;
        MPI_Status status;
        OK(MPI_Irecv(incoming, length, MPI_INT, MPI_ANY_SOURCE, 1, comm, &request));
        int code = MPI_Wait(&request, &status);
        if (request != MPI_REQUEST_NULL) {
            OK(MPI_Cancel(&request));
            succeeded(MPI_Wait(&request, &status));
        }
        TRY(code);
        came_from(status.MPI_SOURCE, incoming);
    }
    return true;
}

static bool allreduce(MPI_Comm comm)
{
    for (int i = 0; i < 4; i++) {
        TRY(MPI_Allreduce(outgoing, incoming, length, MPI_INT, MPI_SUM, comm));
        is_sum(size_of(comm), incoming);
    }
    return true;
}

static bool background(MPI_Comm comm)
{
    MPI_Request request;
    OK(MPI_Iallreduce(outgoing, incoming, length, MPI_INT, MPI_SUM, comm, &request));
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    return is_sum(size_of(comm), incoming);
}

static bool broadcast(MPI_Comm comm)
{
    int root = salt % size_of(comm);
    TRY(MPI_Bcast(outgoing, length, MPI_INT, root, comm));
    return came_from(root, outgoing);
}

static bool alltoall(MPI_Comm comm)
{
    int size = size_of(comm), rank = rank_in(comm), block = length / size;
    TRY(MPI_Alltoall(outgoing, block, MPI_INT, incoming, block, MPI_INT, comm));
    for (int i = 0; i < size * block; i++)
        CHECK_EQUAL(incoming[i], value_of(i / block, rank * block + i % block));
    return true;
}

/* Others may wait for this rank in the parent, so an error must end that wait before it agrees. */
static bool all_made(MPI_Comm comm, int code)
{
    if (!succeeded(code))
        OK(MPIX_Comm_revoke(comm));
    return all_say(comm, code == MPI_SUCCESS);
}

static bool use_and_free(MPI_Comm *made, bool usable, bool (*use)(MPI_Comm comm))
{
    bool good = usable;
    if (usable) {
        fill(*made);
        good = use(*made);
    }
    if (usable && !good)
        OK(MPIX_Comm_revoke(*made));
    if (*made != MPI_COMM_NULL)
        OK(MPI_Comm_free(made));
    return good;
}

static int create_somehow(MPI_Comm comm, MPI_Comm *made)
{
    MPI_Group group;
    MPI_Request request;
    int code;
    switch (salt % 6) {
    case 0:
        return MPI_Comm_dup(comm, made);
    case 1:
        return MPI_Comm_split(comm, rank_in(comm) % 2, 0, made);
    case 2:
        return MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, 0, MPI_INFO_ENV, made);
    case 3:
        OK(MPI_Comm_idup(comm, made, &request));
        return MPI_Wait(&request, MPI_STATUS_IGNORE);
    case 4:
        return MPI_Dist_graph_create(comm, 1, &(int){0}, &(int){1}, &(int){rank_in(comm)},
                                     MPI_UNWEIGHTED, MPI_INFO_NULL, 0, made);
    default:
        OK(MPI_Comm_group(comm, &group));
        code = MPI_Comm_create_group(comm, group, 0, made);
        OK(MPI_Group_free(&group));
        return code;
    }
}

static bool creation(MPI_Comm comm)
{
    MPI_Comm made = MPI_COMM_NULL;
    bool usable = all_made(comm, create_somehow(comm, &made));
    return made == MPI_COMM_NULL ? usable : use_and_free(&made, usable, ring);
}

static bool across(MPI_Comm inter)
{
    MPI_Comm shrunken = MPI_COMM_NULL;
    int own = 1 << world_rank, others = 0;
    OK(MPIX_Comm_shrink(inter, &shrunken));
    if (shrunken == MPI_COMM_NULL)
        return false;
    bool good = succeeded(MPI_Allreduce(&own, &others, 1, MPI_INT, MPI_BOR, shrunken));
    CHECK(!good || (unsigned)others == remote_members_of(shrunken));
    OK(MPI_Comm_free(&shrunken));
    return good;
}

static bool intercommunicator(MPI_Comm comm)
{
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL;
    int side = rank_in(comm) % 2;
    if (size_of(comm) < 2)
        return true;
    bool usable = all_made(comm, MPI_Comm_split(comm, side, 0, &half)) &&
                  all_made(comm, MPI_Intercomm_create(half, 0, comm, 1 - side, 2, &inter));
    if (half != MPI_COMM_NULL)
        OK(MPI_Comm_free(&half));
    return use_and_free(&inter, usable, across);
}

static bool accumulate(MPI_Comm comm, MPI_Win window, const int *base)
{
    int size = size_of(comm), rank = rank_in(comm), target = salt % size;
    TRY(MPI_Win_fence(0, window));
    TRY(MPI_Accumulate(outgoing, length, MPI_INT, target, 0, length, MPI_INT, MPI_SUM, window));
    TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    if (rank == target)
        is_sum(size, base);
    TRY(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window));
    TRY(MPI_Get(incoming, length, MPI_INT, target, 0, length, MPI_INT, window));
    TRY(MPI_Win_unlock(target, window));
    return is_sum(size, incoming);
}

static bool one_sided(MPI_Comm comm)
{
    static int exposed[LONGEST];
    MPI_Win window = MPI_WIN_NULL;
    MPI_Aint bytes = length * (MPI_Aint)sizeof(int);
    int *base = exposed;
    bool good =
        all_made(comm, salt % 3 ? MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &base, &window)
                                : MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, comm, &window));
    if (window == MPI_WIN_NULL)
        return false;
    OK(MPI_Win_set_errhandler(window, handler));
    memset(base, 0, bytes);
    good = good && accumulate(comm, window, base);
    good &= succeeded(MPI_Win_free(&window));
    CHECK(window == MPI_WIN_NULL);
    return good;
}

static bool write_and_read(MPI_Comm comm, MPI_File file)
{
    int rank = rank_in(comm), next = (rank + 1) % size_of(comm);
    MPI_Offset bytes = length * (MPI_Offset)sizeof(int);
    TRY(MPI_File_write_ordered(file, outgoing, length, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_File_set_atomicity(file, 0));
    TRY(MPI_File_read_at_all(file, next * bytes, incoming, length, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_File_write_shared(file, outgoing, 1, MPI_INT, MPI_STATUS_IGNORE));
    return came_from(next, incoming);
}

static bool file_access(MPI_Comm comm)
{
    char name[32];
    MPI_File file = MPI_FILE_NULL;
    snprintf(name, sizeof name, "data.%d", salt);
    bool good = all_made(
        comm, MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    good = good && write_and_read(comm, file);
    return file != MPI_FILE_NULL && succeeded(MPI_File_close(&file)) && good;
}

static bool agreements(MPI_Comm comm)
{
    MPI_Request requests[3];
    int flags[3];
    bool good = true;
    for (int i = 0; i < 3; i++) {
        flags[i] = ~(1 << world_rank);
        OK(MPIX_Comm_iagree(comm, &flags[i], &requests[i]));
    }
    for (int i = 0; i < 3; i++) {
        bool whole = succeeded(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        unsigned absent = members_of(comm) & (unsigned)flags[i];
        CHECK(whole == (absent == 0) && (absent & ~failed_in(comm)) == 0);
        digest = digest * 31 + absent;
        good &= whole;
    }
    return good;
}

static bool shrink(MPI_Comm comm)
{
    MPI_Comm shrunken;
    MPI_Request request;
    OK(MPIX_Comm_ishrink(comm, &shrunken, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    digest = digest * 31 + members_of(shrunken);
    return use_and_free(&shrunken, true, allreduce);
}

/* Collectives fail at every survivor even if nobody revokes. */
static const struct {
    bool (*take)(MPI_Comm comm);
    bool needs_revoking;
} steps[] = {{ring, true},         {any_source, true},         {allreduce, false},
             {background, false},  {broadcast, false},         {alltoall, false},
             {creation, false},    {intercommunicator, false}, {one_sided, false},
             {file_access, false}, {agreements, false},        {shrink, false}};

static bool attempt(MPI_Comm comm, bool tolerant)
{
    size_t which = random_below(sizeof steps / sizeof *steps);
    length = 1 + (int)random_below(1 << random_between(0, 16));
    salt = (int)random_below(1 << 20);
    bool revokes_anyway = random_below(10L * size_of(comm)) == rank_in(comm) && tolerant;
    fill(comm);
    if (revokes_anyway)
        OK(MPIX_Comm_revoke(comm));
    bool good = steps[which].take(comm) && !revokes_anyway;
    if (!good && (steps[which].needs_revoking || salt % 2))
        OK(MPIX_Comm_revoke(comm));
    return all_say(comm, good);
}

static void parse_planned_death(int argc, char **argv)
{
    const char *own = getenv("PMI_RANK");
    CHECK(own);
    world_rank = (int)strtol(own, NULL, 10);
    for (int i = 1; i < argc; i++) {
        char *rest;
        if (strtol(argv[i], &rest, 10) != world_rank)
            continue;
        planned_death.step = (int)strtol(rest + 1, &rest, 10);
        planned_death.delay = (int)strtol(rest + 1, &rest, 10);
        planned_death.how = rest[1];
    }
}

int main(int argc, char **argv)
{
    parse_planned_death(argc, argv);
    begin_step(-1);
    MPI_Init(&argc, &argv);
    MPI_Comm comm = MPI_COMM_WORLD;
    int *tolerant = NULL;
    OK(MPI_Comm_get_attr(comm, MPIX_FT, &tolerant, &(int){0}));
    handler = *tolerant ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL;
    OK(MPI_Comm_set_errhandler(comm, handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    for (int step = 0; step < STEPS; step++) {
        begin_step(step);
        while (!attempt(comm, *tolerant)) {
            MPI_Comm old = comm;
            OK(MPIX_Comm_shrink(old, &comm));
            if (old != MPI_COMM_WORLD)
                OK(MPI_Comm_free(&old));
            digest = digest * 31 + members_of(comm);
        }
    }
    printf("%d %u %" PRIu64 "\n", world_rank, members_of(comm), digest);
    fflush(stdout);
    begin_step(STEPS);
    OK(MPI_Finalize());
    return 0;
}
