/* Threads make long transfers in every way until SIGUSR1, and check each count and byte. Prints its
 * rank and pid when they have started. */
#include "check.h"

#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SIZE = 4 << 20, FIRST_PART = SIZE / 3 };
enum way { WRITE, WRITEV, SEND, SENDMSG, WAYS };

static struct stream {
    enum way way;
    int ends[2];
    pthread_t sender, receiver;
    char received[SIZE];
} streams[WAYS];
static char bytes[SIZE];
static atomic_bool is_over;

static ssize_t send_once(enum way way, int file)
{
    struct iovec parts[] = {{bytes, FIRST_PART}, {bytes + FIRST_PART, SIZE - FIRST_PART}};
    if (way == WRITE)
        return write(file, bytes, SIZE);
    if (way == WRITEV)
        return writev(file, parts, 2);
    if (way == SEND)
        return send(file, bytes, SIZE, 0);
    return sendmsg(file, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
}

static void *send_all(void *argument)
{
    const struct stream *stream = argument;
    while (!is_over)
        CHECK_EQUAL(send_once(stream->way, stream->ends[1]), SIZE);
    close(stream->ends[1]);
    return NULL;
}

static void *receive_all(void *argument)
{
    struct stream *stream = argument;
    bool is_pipe = stream->way < SEND;
    for (ssize_t got, place = 0;; place = (place + got) % SIZE) {
        got = is_pipe ? read(stream->ends[0], stream->received, SIZE - place)
                      : recv(stream->ends[0], stream->received, SIZE, MSG_WAITALL);
        if (got == 0)
            return NULL;
        CHECK(is_pipe ? got > 0 : got == SIZE);
        CHECK_EQUAL(memcmp(stream->received, bytes + place, got), 0);
    }
}

static void *get_random_bytes(void *unused)
{
    static char noise[SIZE];
    int device = open("/dev/urandom", O_RDONLY);
    while (!is_over) {
        CHECK_EQUAL(read(device, noise, SIZE), SIZE);
        CHECK_EQUAL(getrandom(noise, SIZE, 0), SIZE);
    }
    close(device);
    return unused;
}

int main(void)
{
    static sigset_t release;
    sigaddset(&release, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &release, NULL);
    for (int i = 0; i < SIZE; i++)
        bytes[i] = (char)(i % 251);
    MPI_Init(NULL, NULL);
    for (enum way way = 0; way < WAYS; way++) {
        struct stream *stream = &streams[way];
        stream->way = way;
        CHECK_EQUAL(
            way < SEND ? pipe(stream->ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, stream->ends), 0);
        pthread_create(&stream->sender, NULL, send_all, stream);
        pthread_create(&stream->receiver, NULL, receive_all, stream);
    }
    pthread_t reader;
    pthread_create(&reader, NULL, get_random_bytes, NULL);
    printf("0 %d\n", getpid());
    fflush(stdout);
    sigwait(&release, &(int){0});
    is_over = true;
    pthread_join(reader, NULL);
    for (enum way way = 0; way < WAYS; way++) {
        pthread_join(streams[way].sender, NULL);
        pthread_join(streams[way].receiver, NULL);
    }
    return MPI_Finalize();
}
