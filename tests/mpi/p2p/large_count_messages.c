/* Every way to send and to receive, in its int and its large-count form.
 * ranks: 1 */
#include "check.h"

#include <mpi.h>

#define SELF MPI_COMM_SELF
#define SENT sent, 2, MPI_INT, 0, 5
#define RECEIVED received, 3, MPI_INT, 0, 5

static int sent[2] = {1, 2}, received[3];
static MPI_Request requests[2];
static MPI_Status status;
static char room[4 * MPI_BSEND_OVERHEAD];

static void check_arrival(void)
{
    MPI_Count count, elements;
    MPI_Get_count_c(&status, MPI_INT, &count);
    MPI_Get_elements_c(&status, MPI_INT, &elements);
    CHECK(count == 2 && elements == 2 && status.MPI_TAG == 5);
    CHECK(memcmp(received, sent, sizeof sent) == 0);
    sent[0]++;
}

static void wait_for_both(void)
{
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], &status);
    check_arrival();
}

#define TEST_MODE(Send, Isend, c)                                                                  \
    MPI_Irecv##c(RECEIVED, SELF, &requests[0]);                                                    \
    MPI_##Send##c(SENT, SELF);                                                                     \
    MPI_Wait(&requests[0], &status);                                                               \
    check_arrival();                                                                               \
    MPI_Irecv##c(RECEIVED, SELF, &requests[0]);                                                    \
    MPI_##Isend##c(SENT, SELF, &requests[1]);                                                      \
    wait_for_both();                                                                               \
    MPI_Recv_init##c(RECEIVED, SELF, &requests[0]);                                                \
    MPI_##Send##_init##c(SENT, SELF, &requests[1]);                                                \
    MPI_Start(&requests[0]);                                                                       \
    MPI_Start(&requests[1]);                                                                       \
    wait_for_both();                                                                               \
    MPI_Request_free(&requests[0]);                                                                \
    MPI_Request_free(&requests[1])

#define TEST_MODES(c)                                                                              \
    TEST_MODE(Send, Isend, c);                                                                     \
    TEST_MODE(Ssend, Issend, c);                                                                   \
    TEST_MODE(Rsend, Irsend, c);                                                                   \
    TEST_MODE(Bsend, Ibsend, c)

#define TEST_RECEIVES(c)                                                                           \
    MPI_Bsend(SENT, SELF);                                                                         \
    MPI_Recv##c(RECEIVED, SELF, &status);                                                          \
    check_arrival();                                                                               \
    MPI_Bsend(SENT, SELF);                                                                         \
    MPI_Mprobe(0, 5, SELF, &message, MPI_STATUS_IGNORE);                                           \
    MPI_Mrecv##c(received, 3, MPI_INT, &message, &status);                                         \
    check_arrival();                                                                               \
    MPI_Isend(SENT, SELF, &requests[1]);                                                           \
    MPI_Mprobe(0, 5, SELF, &message, MPI_STATUS_IGNORE);                                           \
    MPI_Imrecv##c(received, 3, MPI_INT, &message, &requests[0]);                                   \
    wait_for_both()

#define TEST_EXCHANGES(c)                                                                          \
    MPI_Sendrecv##c(SENT, RECEIVED, SELF, &status);                                                \
    check_arrival();                                                                               \
    MPI_Isendrecv##c(SENT, RECEIVED, SELF, &requests[0]);                                          \
    wait_for_both();                                                                               \
    MPI_Bsend(SENT, SELF);                                                                         \
    MPI_Sendrecv_replace##c(received, 2, MPI_INT, MPI_PROC_NULL, 0, 0, 5, SELF, &status);          \
    check_arrival();                                                                               \
    MPI_Bsend(SENT, SELF);                                                                         \
    MPI_Isendrecv_replace##c(received, 2, MPI_INT, MPI_PROC_NULL, 0, 0, 5, SELF, &requests[0]);    \
    wait_for_both()

#define TEST_BUFFERS(c, Size)                                                                      \
    do {                                                                                           \
        void *address;                                                                             \
        Size size;                                                                                 \
        MPI_Comm_attach_buffer##c(SELF, room, sizeof room);                                        \
        MPI_Comm_detach_buffer##c(SELF, &address, &size);                                          \
        CHECK(address == room && size == sizeof room);                                             \
        MPI_Session_attach_buffer##c(session, MPI_BUFFER_AUTOMATIC, 0);                            \
        MPI_Session_detach_buffer##c(session, &address, &size);                                    \
        CHECK(address == MPI_BUFFER_AUTOMATIC);                                                    \
        MPI_Buffer_attach##c(room, 700);                                                           \
        MPI_Buffer_detach##c(&address, &size);                                                     \
        CHECK(address == room && size == 700);                                                     \
    } while (0)

int main(void)
{
    MPI_Session session;
    MPI_Message message;
    MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    TEST_BUFFERS(, int);
    TEST_BUFFERS(_c, MPI_Count);
    MPI_Session_attach_buffer(session, room, sizeof room);
    CHECK_EQUAL(MPI_Session_flush_buffer(session), MPI_SUCCESS);
    MPI_Session_iflush_buffer(session, &requests[0]);
    CHECK_EQUAL(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Session_finalize(&session);

    MPI_Buffer_attach(room, sizeof room);
    TEST_MODES();
    TEST_MODES(_c);
    TEST_RECEIVES();
    TEST_RECEIVES(_c);
    TEST_EXCHANGES();
    TEST_EXCHANGES(_c);

    MPI_Count count;
    MPI_Status_set_elements_c(&status, MPI_INT, INT64_C(1) << 33);
    MPI_Get_count_c(&status, MPI_INT, &count);
    CHECK_EQUAL(count, INT64_C(1) << 33);
    MPI_Finalize();
}
