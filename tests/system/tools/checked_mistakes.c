/* Mistakes with messages, collectives, epochs and handles. */
#include "checked_cases.h"

#include <sys/mman.h>
#include <unistd.h>

/* A union fits every datatype, so that each case makes only its own mistake. */
static union {
    int ints[LONG];
} first_array, second_array;
static int *const ints = first_array.ints, *const more = second_array.ints;
static MPI_Request request, requests[2];

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second},
                           &type);
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype every(int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(8, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void send_as_floats(int count, bool late)
{
    for (int round = 0; round < 3; round++) {
        if (rank % 2 == 0) {
            MPI_Send(ints, count, MPI_INT, partner, TAG, WORLD); /* int_send */
            continue;
        }
        if (late)
            MPI_Probe(partner, TAG, WORLD, IGNORE);
        MPI_Recv(ints, LONG, MPI_FLOAT, MPI_ANY_SOURCE, TAG, WORLD, IGNORE); /* float_receive */
    }
}

static void types_short(void)
{
    send_as_floats(4, false);
}

static void types_long(void)
{
    send_as_floats(LONG, false);
}

static void types_unexpected(void)
{
    send_as_floats(1000, true);
}

static void types_swapped(void)
{
    MPI_Datatype type = rank ? pair_of(MPI_DOUBLE, MPI_INT) : pair_of(MPI_INT, MPI_DOUBLE);
    if (rank == 0)
        MPI_Send_init(ints, 2, type, 1, TAG, WORLD, &request); /* persistent_send */
    else
        MPI_Recv_init(ints, 2, type, 0, TAG, WORLD, &request); /* persistent_receive */
    MPI_Type_free(&type);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
}

static void types_self(void)
{
    MPI_Sendrecv(ints, 2, MPI_INT, rank, 0, more, 1, MPI_DOUBLE, rank, 0, WORLD, IGNORE); /* self */
}

static void types_buffered(void)
{
    void *buffer;
    MPI_Message message;
    MPI_Buffer_attach(more, sizeof second_array);
    if (rank == 0) {
        MPI_Bsend(ints, 2, MPI_INT, 1, TAG, WORLD); /* bsend */
    } else {
        MPI_Mprobe(0, TAG, WORLD, &message, IGNORE);
        MPI_Mrecv(ints, 2, MPI_UNSIGNED, &message, IGNORE); /* mrecv */
    }
    MPI_Buffer_detach(&buffer, &(int){0});
}

static void types_truncated(void)
{
    if (rank == 0)
        MPI_Send(ints, 3, MPI_INT, 1, TAG, WORLD); /* longer */
    else
        MPI_Recv(ints, 2, MPI_INT, 0, TAG, WORLD, IGNORE); /* shorter */
}

static MPI_Datatype odd_one_out(void)
{
    return rank == size - 1 ? MPI_FLOAT : MPI_INT;
}

static void types_allreduce(void)
{
    for (int round = 0; round < 200; round++) { /* by then it runs in shared memory */
        MPI_Datatype type = round < 199 ? MPI_INT : odd_one_out();
        MPI_Allreduce(ints, more, 2, type, MPI_SUM, WORLD); /* sum */
    }
}

static void types_ibcast(void)
{
    MPI_Ibcast(ints, 4, odd_one_out(), 0, WORLD, &request); /* ibcast */
    MPI_Wait(&request, IGNORE);
}

static void types_gather(void)
{
    MPI_Gather(ints, 2, MPI_INT, more, 1, MPI_DOUBLE, 0, WORLD); /* gather */
}

static void types_gatherv(void)
{
    int counts[] = {1, 1, 1, 1}, starts[] = {0, 1, 2, 3};
    MPI_Gatherv(ints, 1, odd_one_out(), more, counts, starts, MPI_INT, 0, WORLD); /* gatherv */
}

static void types_alltoallv(void)
{
    int counts[] = {1, 1, 1, 1}, at[] = {0, 1, 2, 3};
    MPI_Alltoallv(ints, counts, at, MPI_INT, more, counts, at, odd_one_out(), WORLD); /* varied */
}

static void types_neighbors(void)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Neighbor_allgather(ints, 1, MPI_INT, more, 1, odd_one_out(), line); /* neighbors */
    MPI_Comm_free(&line);
}

static void types_inter(void)
{
    MPI_Comm inter;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, partner, TAG, &inter);
    MPI_Bcast(ints, 1, odd_one_out(), rank ? 0 : MPI_ROOT, inter); /* inter */
    MPI_Comm_free(&inter);
}

static void head_to_head(void)
{
    for (int round = 0; round < 100; round++) {
        MPI_Send(&round, 1, MPI_INT, (rank + 1) % size, TAG, WORLD); /* send_first */
        MPI_Recv(ints, 1, MPI_INT, (rank + size - 1) % size, TAG, WORLD, IGNORE);
        CHECK_EQUAL(ints[0], round);
    }
}

static void wait_first(void)
{
    MPI_Isend(ints, 1, MPI_INT, partner, TAG, WORLD, &request); /* wait_first */
    MPI_Wait(&request, IGNORE);
    MPI_Recv(ints, 1, MPI_INT, partner, TAG, WORLD, IGNORE);
}

static void send_across_barrier(void)
{
    if (rank == 0)
        MPI_Send(ints, 1, MPI_INT, 1, TAG, WORLD); /* before_barrier */
    MPI_Barrier(WORLD);
    if (rank == 1)
        MPI_Recv(ints, 1, MPI_INT, 0, TAG, WORLD, IGNORE);
}

/* Nothing proves that this is stuck, but checking must not make it hang. */
static void poll_first(void)
{
    MPI_Isend(ints, 1, MPI_INT, partner, TAG, WORLD, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, IGNORE);
    MPI_Recv(ints, 1, MPI_INT, partner, TAG, WORLD, IGNORE);
}

/* Likewise. The receiver stays away from MPI until the send has returned. */
static void signal_by_file(void)
{
    if (rank == 0) {
        MPI_Send(ints, 1, MPI_INT, 1, TAG, WORLD);
        fclose(fopen("sent", "w"));
    } else {
        while (access("sent", F_OK) != 0)
            usleep(10000);
        MPI_Recv(ints, 1, MPI_INT, 0, TAG, WORLD, IGNORE);
    }
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(ints, 1, MPI_INT, 1, TAG, WORLD);
    else
        MPI_Recv(ints, 1, MPI_INT, 0, TAG + 1, WORLD, IGNORE);
}

static void change_while_sending(int count, MPI_Datatype type, int position)
{
    if (rank == 1) {
        MPI_Recv(ints, count, type, 0, TAG, WORLD, IGNORE);
        return;
    }
    MPI_Isend(ints, count, type, 1, TAG, WORLD, &request); /* changed_send */
    ints[position]++;
    MPI_Wait(&request, IGNORE); /* changed_wait */
}

static void changed_short(void)
{
    change_while_sending(1, MPI_INT, 0);
}

static void changed_long(void)
{
    change_while_sending(LONG, MPI_INT, LONG / 3);
}

static void changed_strided(void)
{
    MPI_Datatype type = every(2);
    change_while_sending(1, type, 6);
    MPI_Type_free(&type);
}

static void changed_unmapped(void)
{
    if (rank == 1)
        MPI_Recv(ints, LONG, MPI_INT, 0, TAG, WORLD, IGNORE);
    void *data = mmap(NULL, sizeof first_array, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Isend(data, LONG, MPI_INT, rank ? MPI_PROC_NULL : 1, TAG, WORLD, &request); /* unmapped */
    MPI_Barrier(WORLD);
    munmap(data, sizeof first_array);
    MPI_Wait(&request, IGNORE);
}

static void changed_operand(void)
{
    MPI_Iallreduce(ints, more, 4, MPI_INT, MPI_SUM, WORLD, &request); /* operand */
    ints[3]++;
    MPI_Wait(&request, IGNORE);
}

static void receive_twice(MPI_Datatype type, int shift)
{
    MPI_Irecv(ints, 2, type, partner, 0, WORLD, &requests[0]);         /* first_receive */
    MPI_Irecv(ints + shift, 2, type, partner, 1, WORLD, &requests[1]); /* second_receive */
    MPI_Send(more, 1, MPI_INT, partner, 0, WORLD);
    MPI_Send(more, 1, MPI_INT, partner, 1, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void overlap_solid(void)
{
    receive_twice(MPI_INT, 1);
}

static void overlap_strided(void)
{
    MPI_Datatype type = every(3);
    receive_twice(type, 6);
    MPI_Type_free(&type);
}

static void overlap_collective(void)
{
    MPI_Irecv(ints + 1, 1, MPI_INT, partner, 0, WORLD, &request); /* pending */
    MPI_Allgather(more, 1, MPI_INT, ints, 1, MPI_INT, WORLD);     /* allgather */
    MPI_Send(more, 1, MPI_INT, partner, 0, WORLD);
    MPI_Wait(&request, IGNORE);
}

static void freed_request(void)
{
    MPI_Irecv(ints, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Request copy = request;
    MPI_Wait(&request, IGNORE); /* request_end */
    MPI_Irecv(ints, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    CHECK(MPI_Wait(&copy, IGNORE) != MPI_SUCCESS); /* request_use */
    MPI_Wait(&request, IGNORE);
}

/* Calls MPI_Waitany from one line. Only the last array has a freed handle. */
static void wait_any_with_freed(int earlier_calls)
{
    enum { COUNT = 8 };
    for (int call = 0; call <= earlier_calls; call += COUNT) {
        MPI_Request array[COUNT];
        for (int i = 0; i < COUNT; i++)
            MPI_Irecv(ints, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &array[i]);
        bool has_freed = call + COUNT > earlier_calls;
        if (has_freed)
            MPI_Wait(&(MPI_Request){array[COUNT - 1]}, IGNORE); /* any_end */
        int finished = 0, index, error = MPI_SUCCESS;
        for (; finished < COUNT; finished++) {
            error = MPI_Waitany(COUNT, array, &index, IGNORE); /* any_use */
            if (error != MPI_SUCCESS)
                break;
            CHECK_EQUAL(index, finished);
        }
        CHECK_EQUAL(error != MPI_SUCCESS, has_freed);
        CHECK(earlier_calls > 0 || finished == 0);
        MPI_Waitall(COUNT - 1, array, MPI_STATUSES_IGNORE);
    }
}

static void freed_behind_complete(void)
{
    wait_any_with_freed(0);
}

/* By then a call stops at the first complete request, so a later one finds the handle. */
static void freed_behind_complete_late(void)
{
    wait_any_with_freed(200);
}

static void freed_type(void)
{
    enum { OTHERS = 2000 };
    MPI_Datatype type = every(2), copy = type, others[OTHERS];
    MPI_Type_free(&type); /* type_end */
    for (int i = 0; i < OTHERS; i++)
        others[i] = every(2);
    CHECK(MPI_Type_size(copy, ints) != MPI_SUCCESS); /* type_use */
    for (int i = 0; i < OTHERS; i++)
        MPI_Type_free(&others[i]);
}

/* The pending receive keeps the communicator itself alive. */
static void freed_comm(void)
{
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(ints, 1, MPI_INT, MPI_PROC_NULL, 0, copy = comm, &request);
    MPI_Comm_free(&comm);                    /* comm_end */
    CHECK(MPI_Barrier(copy) != MPI_SUCCESS); /* comm_use */
    MPI_Wait(&request, IGNORE);
}

static MPI_Win open_window(void)
{
    MPI_Win window;
    MPI_Win_create(more, sizeof second_array, sizeof *more, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    return window;
}

static void no_epoch(void)
{
    MPI_Win window = open_window();
    MPI_Put(ints, 1, MPI_INT, partner, 0, 1, MPI_INT, window); /* lone_put */
    MPI_Win_free(&window);
}

static void after_last_fence(void)
{
    MPI_Win window = open_window();
    MPI_Win_fence(0, window);
    MPI_Put(ints, 1, MPI_INT, partner, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get(ints, 1, MPI_INT, partner, 0, 1, MPI_INT, window); /* late_get */
    MPI_Win_free(&window);                                     /* window_end */
}

static void request_in_fence(void)
{
    MPI_Win window = open_window();
    MPI_Win_fence(0, window);
    MPI_Rget(ints, 1, MPI_INT, partner, 0, 1, MPI_INT, window, &request); /* rget */
    MPI_Wait(&request, IGNORE);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void types_put(void)
{
    MPI_Win window = open_window();
    MPI_Win_fence(0, window);
    MPI_Put(ints, 1, MPI_INT, partner, 0, 1, MPI_FLOAT, window); /* typed_put */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void left_request(void)
{
    for (int i = 0; i < 2; i++)
        MPI_Irecv(ints + i, 1, MPI_INT, partner, TAG, WORLD, &requests[i]); /* left_receive */
}

static void left_persistent(void)
{
    MPI_Send_init(ints, 1, MPI_INT, partner, TAG, WORLD, &request); /* left_persistent */
}

static void left_comm(void)
{
    MPI_Comm comm;
    for (int i = 0; i < 3; i++)
        MPI_Comm_dup(WORLD, &comm); /* left_comm */
}

static void left_info(void)
{
    MPI_Info info;
    MPI_Info_create(&info); /* left_info */
}

static void send_in_vain(int count, MPI_Comm comm)
{
    if (rank == 0)
        MPI_Send(ints, count, MPI_INT, 1, TAG, comm); /* in_vain */
}

static void left_message(void)
{
    send_in_vain(2, WORLD);
}

static void left_long_message(void)
{
    send_in_vain(LONG, WORLD);
}

static void left_in_freed_comm(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    send_in_vain(2, comm);
    MPI_Comm_free(&comm);
}

static const struct test_case cases[] = {
    CASE(types_short),
    CASE(types_long),
    CASE(types_unexpected),
    CASE(types_swapped),
    CASE(types_self),
    CASE(types_buffered),
    CASE(types_truncated),
    CASE(types_allreduce),
    CASE(types_ibcast),
    CASE(types_gather),
    CASE(types_gatherv),
    CASE(types_alltoallv),
    CASE(types_neighbors),
    CASE(types_inter),
    CASE(types_put),
    CASE(head_to_head),
    CASE(wait_first),
    CASE(send_across_barrier),
    CASE(poll_first),
    CASE(signal_by_file),
    CASE(wrong_tag),
    CASE(changed_short),
    CASE(changed_long),
    CASE(changed_strided),
    CASE(changed_unmapped),
    CASE(changed_operand),
    CASE(overlap_solid),
    CASE(overlap_strided),
    CASE(overlap_collective),
    CASE(freed_request),
    CASE(freed_behind_complete),
    CASE(freed_behind_complete_late),
    CASE(freed_type),
    CASE(freed_comm),
    CASE(no_epoch),
    CASE(after_last_fence),
    CASE(request_in_fence),
    CASE(left_request),
    CASE(left_persistent),
    CASE(left_comm),
    CASE(left_info),
    CASE(left_message),
    CASE(left_long_message),
    CASE(left_in_freed_comm),
    {0},
};

int main(int argc, char **argv)
{
    return run_case(cases, MPI_THREAD_SINGLE, argc, argv);
}
