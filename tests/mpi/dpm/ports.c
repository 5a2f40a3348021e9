/* Ports, published names, MPI_Comm_join and MPI_Comm_disconnect within one job.
 * ranks: 2 5 */
#include "check.h"

#include <ctype.h>
#include <glob.h>
#include <mpi.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONG_COUNT = 100000 };

static int rank, size;

static void check_and_disconnect(MPI_Comm inter, int remote_size)
{
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQUAL(sum, remote_size);
    MPI_Comm_disconnect(&inter);
    CHECK(inter == MPI_COMM_NULL);
}

static size_t count_name_files(void)
{
    glob_t found;
    size_t count = glob(".weft-name-*", 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void test_connecting(void)
{
    char port[MPI_MAX_PORT_NAME], typed[MPI_MAX_PORT_NAME + 8];
    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("ocean", MPI_INFO_NULL, port);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
    snprintf(typed, sizeof typed, "\xef\xbb\xbf\t%s\r\n", port);
    for (char *letter = typed; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    for (int round = 0; round < 2; round++) {
        if (rank % 2 == 0)
            MPI_Comm_accept(rank == 0 ? port : NULL, MPI_INFO_NULL, 0, half, &inter);
        else
            MPI_Comm_connect(round ? typed : port, MPI_INFO_NULL, size / 2 - 1, half, &inter);
        check_and_disconnect(inter, rank % 2 ? size - size / 2 : size / 2);
    }
    MPI_Comm_free(&half);
    if (rank == 0) {
        MPI_Unpublish_name("ocean", MPI_INFO_NULL, port);
        MPI_Close_port(port);
        CHECK_EQUAL(count_name_files(), 0);
    }
}

static void test_joining(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int end = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 0) {
        int listener = end;
        CHECK(!bind(listener, (struct sockaddr *)&address, length) && !listen(listener, 1));
        CHECK(!getsockname(listener, (struct sockaddr *)&address, &length));
        MPI_Ssend(&address, sizeof address, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        end = accept(listener, NULL, NULL);
        close(listener);
    } else {
        MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(!connect(end, (struct sockaddr *)&address, length));
    }
    MPI_Comm inter;
    MPI_Comm_join(end, &inter);
    char letter = 'x'; /* the socket is the program's again */
    CHECK_EQUAL(write(end, "y", 1), 1);
    CHECK(read(end, &letter, 1) == 1 && letter == 'y');
    close(end);
    check_and_disconnect(inter, 1);
}

static void test_disconnecting_finishes_operations(void)
{
    static int sent[LONG_COUNT], received[LONG_COUNT];
    MPI_Comm comm;
    MPI_Request request, inactive;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    sent[LONG_COUNT - 1] = 7;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 1, comm, &inactive);
    MPI_Irecv(received, LONG_COUNT, MPI_INT, (rank + 1) % size, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Isend(sent, LONG_COUNT, MPI_INT, (rank + size - 1) % size, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&comm);
    CHECK_EQUAL(received[LONG_COUNT - 1], 7);
    MPI_Request_free(&inactive);
}

static void test_refusals(void)
{
    MPI_Comm world = MPI_COMM_WORLD, inter;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    char port[MPI_MAX_PORT_NAME] = "";
    const char *malformed[] = {"", "weft:", "weft:12", "myhost:27"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        CHECK_EQUAL(MPI_Comm_connect(malformed[i], MPI_INFO_NULL, 0, world, &inter), MPI_ERR_PORT);
    if (rank == 0)
        CHECK_EQUAL(MPI_Open_port(MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", "1");
    if (size == 2)
        CHECK_EQUAL(MPI_Comm_connect(port, info, 0, world, &inter), MPI_ERR_PORT);
    MPI_Info_free(&info);
    if (rank == 0)
        CHECK_EQUAL(MPI_Close_port(port), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Close_port(port), MPI_ERR_PORT);
    CHECK_EQUAL(MPI_Comm_accept(port, MPI_INFO_NULL, 0, world, &inter), MPI_ERR_PORT);
    CHECK_EQUAL(MPI_Comm_join(-1, &inter), MPI_ERR_PORT);
    CHECK_EQUAL(MPI_Comm_disconnect(&world), MPI_ERR_COMM);

    CHECK_EQUAL(MPI_Lookup_name("ocean", MPI_INFO_NULL, port), MPI_ERR_NAME);
    if (rank == 0)
        CHECK_EQUAL(MPI_Publish_name("../ice", MPI_INFO_NULL, "a"), MPI_SUCCESS);
    MPI_Barrier(world);
    CHECK_EQUAL(MPI_Publish_name("../ice", MPI_INFO_NULL, "b"), MPI_ERR_SERVICE);
    CHECK_EQUAL(MPI_Unpublish_name("../ice", MPI_INFO_NULL, "b"), MPI_ERR_SERVICE);
    CHECK_EQUAL(count_name_files(), 1);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    test_connecting();
    if (rank < 2)
        test_joining();
    test_disconnecting_finishes_operations();
    test_refusals();
    MPI_Finalize();
    CHECK(rank > 0 || count_name_files() == 0);
}
