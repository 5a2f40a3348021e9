/* The data of a long put never arrives, as behind a proxy that loses it. Link with -rdynamic. */
#include <mpi.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIZE = 256 * 1024 };

static char data[SIZE], exposed[SIZE];

ssize_t sendmsg(int descriptor, const struct msghdr *message, int flags)
{
    size_t total = 0;
    int is_lost = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        const char *start = message->msg_iov[i].iov_base;
        is_lost |= start >= data && start < data + SIZE;
        total += message->msg_iov[i].iov_len;
    }
    return is_lost ? (ssize_t)total : syscall(SYS_sendmsg, descriptor, message, flags);
}

int main(void)
{
    int rank;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(exposed, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0)
        MPI_Put(data, SIZE, MPI_BYTE, 1, 0, SIZE, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
