/* What the machine allows with no MPI at all: two pinned processes, no matching, no checks.
 * Usage: floor NAME   Prints "NAME MICROSECONDS" if that case of cases.c has such a floor.
 * The large sizes use one plain method, a pipelined copy through a ring: it can be beaten. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1024 * 1024, SLOTS = 1024, CHUNK = 32 * KIB, CHUNKS = 16, BATCHES = 7 };

typedef struct {
    _Alignas(64) _Atomic uint64_t value;
} line;

/* One direction between the two processes. */
typedef struct {
    line slots[SLOTS];
    line filled[CHUNKS], drained;
    _Alignas(4096) char chunks[CHUNKS][CHUNK];
} channel;

static channel *tx, *rx;
static const char *wanted;
static int me, connection;
static uint64_t *out, *in, words_sent, words_seen, chunks_sent, chunks_seen;

static void require(int ok, const char *what)
{
    if (!ok) {
        perror(what);
        exit(1);
    }
}

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void await(line *l, uint64_t at_least)
{
    while (atomic_load_explicit(&l->value, memory_order_acquire) < at_least) {
    }
}

static void publish(line *l, uint64_t value)
{
    atomic_store_explicit(&l->value, value, memory_order_release);
}

static void send_word(void)
{
    words_sent++, publish(&tx->slots[words_sent % SLOTS], words_sent);
}
static void recv_word(void)
{
    words_seen++, await(&rx->slots[words_seen % SLOTS], words_seen);
}

static void send_bytes(const char *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CHUNK, chunks_sent++) {
        if (chunks_sent >= CHUNKS)
            await(&tx->drained, chunks_sent - CHUNKS + 1);
        memcpy(tx->chunks[chunks_sent % CHUNKS], from + at,
               bytes - at < CHUNK ? bytes - at : CHUNK);
        publish(&tx->filled[chunks_sent % CHUNKS], chunks_sent + 1);
    }
}

static void recv_bytes(char *to, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CHUNK, chunks_seen++) {
        await(&rx->filled[chunks_seen % CHUNKS], chunks_seen + 1);
        memcpy(to + at, rx->chunks[chunks_seen % CHUNKS], bytes - at < CHUNK ? bytes - at : CHUNK);
        publish(&rx->drained, chunks_seen + 1);
    }
}

static double latency(long rounds, size_t unused)
{
    (void)unused;
    for (long i = 0; i < rounds; i++)
        for (int turn = 0; turn < 2; turn++)
            turn == me ? send_word() : recv_word();
    return 2.0 * rounds;
}

static double rate(long rounds, size_t window)
{
    for (long i = 0; i < rounds; i++) {
        for (size_t w = 0; w < window; w++)
            me == 0 ? send_word() : recv_word();
        me == 1 ? send_word() : recv_word();
    }
    return (double)rounds * window;
}

static double dirty(long rounds, size_t bytes)
{
    for (long i = 0; i < rounds; i++)
        for (int turn = 0; turn < 2; turn++) {
            if (turn == me) {
                for (size_t k = 0; k < bytes / 8; k++)
                    out[k] = i;
                send_bytes((char *)out, bytes);
                continue;
            }
            recv_bytes((char *)in, bytes);
            uint64_t differs = 0;
            for (size_t k = 0; k < bytes / 8; k++)
                differs |= in[k] ^ i;
            require(differs == 0, "wrong data");
        }
    return 2.0 * rounds;
}

static double stream(long rounds, size_t bytes)
{
    for (long i = 0; i < rounds; i++) {
        size_t at = (i % 8) * bytes;
        me == 0 ? send_bytes((char *)out + at, bytes) : recv_bytes((char *)in + at, bytes);
    }
    return rounds;
}

static double tcp_latency(long rounds, size_t bytes)
{
    for (long i = 0; i < rounds; i++)
        for (int turn = 0; turn < 2; turn++)
            if (turn == me)
                require(send(connection, out, bytes, 0) == (ssize_t)bytes, "send");
            else
                while (recv(connection, in, bytes, MSG_DONTWAIT) < 0) {
                }
    return 2.0 * rounds;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void report(const char *name, double (*run)(long, size_t), long rounds, size_t n)
{
    double samples[BATCHES];
    if (strcmp(name, wanted) != 0)
        return;
    for (int b = 0; b < BATCHES; b++) {
        latency(1, 0);
        double start = now(), operations = run(rounds, n);
        samples[b] = (now() - start) / operations;
    }
    qsort(samples, BATCHES, sizeof *samples, ascending);
    if (me == 0)
        printf("%s %.6g\n", name, samples[BATCHES / 2]);
}

static void pin_to_nth_allowed_cpu(int n)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    require(CPU_COUNT(&allowed) >= 2, "two CPUs are needed");
    CPU_ZERO(&one);
    for (int cpu = 0; CPU_COUNT(&one) == 0; cpu++)
        if (CPU_ISSET(cpu, &allowed) && n-- == 0)
            CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(int argc, char **argv)
{
    wanted = argc > 1 ? argv[1] : "latency_8B";
    channel *channels =
        mmap(NULL, 2 * sizeof(channel), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(channels != MAP_FAILED, "mmap");
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    require(bind(listener, (void *)&address, length) == 0 && listen(listener, 1) == 0, "listen");
    getsockname(listener, (void *)&address, &length);

    me = fork() == 0;
    pin_to_nth_allowed_cpu(me);
    tx = &channels[me], rx = &channels[1 - me];
    connection = me == 0 ? accept(listener, NULL, NULL) : socket(AF_INET, SOCK_STREAM, 0);
    require(me == 0 || connect(connection, (void *)&address, length) == 0, "connect");
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    out = aligned_alloc(4096, 32 * MIB);
    in = aligned_alloc(4096, 32 * MIB);
    require(out && in, "allocation");
    if (strcmp(wanted, "stream_4MiB") == 0)
        memset(out, 1, 32 * MIB); /* untouched pages would all be the one zero page */

    report("latency_8B", latency, 4000, 0);
    report("rate_8B", rate, 5000, 64);
    report("dirty_1KiB", dirty, 20000, KIB);
    report("dirty_16KiB", dirty, 4000, 16 * KIB);
    report("dirty_256KiB", dirty, 400, 256 * KIB);
    report("dirty_4MiB", dirty, 24, 4 * MIB);
    report("stream_4MiB", stream, 96, 4 * MIB);
    report("tcp:latency_8B", tcp_latency, 3000, 8);
    if (me == 0)
        wait(NULL);
    return 0;
}
