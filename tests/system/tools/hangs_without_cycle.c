/* Jobs that stand still although not every rank waits for another. The first argument names the
 * case, and the second the rank that behaves differently. */
#include "check.h"

#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *chosen;
static int odd_one, rank, size;
static const char doomed[] = "this message is lost";
static _Atomic bool loses_next_oob_message;

/* Stands in for a proxy that loses data. Takes effect if the program is linked with -rdynamic. */
ssize_t sendmsg(int descriptor, const struct msghdr *message, int flags)
{
    size_t total = 0;
    bool is_lost = false;
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        const struct iovec *part = &message->msg_iov[i];
        is_lost |= memmem(part->iov_base, part->iov_len, doomed, sizeof doomed) != NULL;
        total += part->iov_len;
    }
    enum { SHORTEST_OOB_MESSAGE = 56 };
    if (total >= SHORTEST_OOB_MESSAGE && loses_next_oob_message) {
        loses_next_oob_message = false;
        is_lost = true;
        fputs("an out-of-band message is lost\n", stderr);
    }
    return is_lost ? (ssize_t)total : syscall(SYS_sendmsg, descriptor, message, flags);
}

ssize_t send(int descriptor, const void *bytes, size_t length, int flags)
{
    struct iovec part = {(void *)bytes, length};
    return sendmsg(descriptor, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, flags);
}

static bool is(const char *name)
{
    return strcmp(chosen, name) == 0;
}

static void receive(int source, MPI_Comm comm)
{
    char text[sizeof doomed];
    MPI_Recv(text, sizeof text, MPI_CHAR, source, 0, comm, MPI_STATUS_IGNORE);
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(10000);
}

static MPI_Comm make_comm(MPI_Session session, bool with_odd_one)
{
    MPI_Group all, group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_excl(all, !with_odd_one, &odd_one, &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    return comm;
}

/* Each rank exits after its turn, the one before it having been gone for a while. */
static void take_turns(MPI_Comm comm)
{
    if (rank > 0)
        receive(rank - 1, comm);
    usleep(60000);
    if (rank + 1 < size)
        MPI_Send("", 1, MPI_CHAR, rank + 1, 0, comm);
}

/* The others have long gone when the last rank sends to the odd one. */
static void send_late(MPI_Comm comm)
{
    if (rank == odd_one)
        receive(size - 1, comm);
    if (rank != size - 1)
        return;
    sleep(1);
    MPI_Send("", 1, MPI_CHAR, odd_one, 0, comm);
}

static void cancel_too_late(MPI_Comm comm)
{
    int flag;
    MPI_Request request;
    MPI_Status status;
    await_file("ended");
    MPI_Issend("", 1, MPI_CHAR, odd_one, 0, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
}

/* The odd one leaves first, and the others go on only once it has. */
static void leave_first(void)
{
    if (rank != odd_one)
        await_file("left");
    else if (is("execs"))
        execlp("touch", "touch", "left", (char *)NULL);
}

static void with_sessions(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm comm = make_comm(session, !is("never_started"));
    if (is("turns") || is("quits") || is("execs") || is("returns"))
        take_turns(comm);
    else if (is("late"))
        send_late(comm);
    else if (is("cancel") && rank != odd_one)
        cancel_too_late(comm);
    else if (is("ring") || is("never_started"))
        receive((rank + 1) % size, comm);
    else if (is("ring_of_odd_ranks") && rank % 2 == 1)
        receive((rank + 2) % size, comm);
    else if (is("ring_of_odd_ranks"))
        usleep(rank * 10000);
    else if (is("most_exit") ? rank == odd_one : rank != odd_one)
        receive(is("outside") ? odd_one : MPI_ANY_SOURCE, comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    if (is("cancel"))
        CHECK(fclose(fopen("ended", "w")) == 0);
    if ((is("quits") || is("one_quits")) && rank == odd_one)
        _exit(0);
    if (is("execs") || is("returns"))
        leave_first();
    if (is("outside"))
        await_file("go");
}

static void with_world(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    int next = (rank + 1) % size;
    loses_next_oob_message = is("lost_oob_message") && rank == odd_one;
    if (rank != odd_one || is("lost_oob_message")) {
        receive(is("lost_rank") && next == odd_one ? (next + 1) % size : next, MPI_COMM_WORLD);
    } else if (is("lost_rank")) {
        raise(SIGKILL);
    } else if (is("accept")) {
        char port[MPI_MAX_PORT_NAME];
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &(MPI_Comm){MPI_COMM_NULL});
    } else {
        MPI_Send(doomed, sizeof doomed, MPI_CHAR, (rank + size - 1) % size, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}

static void with_either(void)
{
    MPI_Session session;
    if (!is("only_world"))
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    if (!is("only_session")) {
        MPI_Init(NULL, NULL);
        MPI_Barrier(is("only_world") && odd_one < 0 ? MPI_COMM_SELF : MPI_COMM_WORLD);
        MPI_Finalize();
    }
    if (!is("only_world"))
        MPI_Session_finalize(&session);
}

int main(int count, char **words)
{
    CHECK(count > 2);
    chosen = words[1];
    odd_one = (int)strtol(words[2], NULL, 10);
    if (is("lost_rank") || is("accept") || is("lost_frame") || is("lost_oob_message"))
        with_world();
    else if (is("only_world") || is("session_first") || is("only_session"))
        with_either();
    else
        with_sessions();
    return 0;
}
