#include "launcher/agent/pmi_server.h"

#include "bootstrap/pmi_text.h"
#include "launcher/agent/pmi_store.h"
#include "launcher/agent/rank_server.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree_barrier.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* With their terminators. */
enum { NAME_LIMIT = 256, KEY_LIMIT = 64, VALUE_LIMIT = 1024, LINE_LIMIT = 2048 };

/* A client waits for each answer, so the socket always has room for it. */
static PRINTF_LIKE(2, 3) void reply(const struct local_rank *rank, const char *format, ...)
{
    char line[LINE_LIMIT];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    send(rank->pmi.watch.descriptor, line, strlen(line), MSG_NOSIGNAL);
}

static void refuse_request(struct local_rank *rank, const char *line)
{
    launcher_report_failure(
        EXIT_FAILURE,
        "rank %d on %s has an MPI of its own, whose request '%.60s' Weft cannot serve; "
        "start it with that MPI's launcher, or link it to a shared libmpi",
        rank->number, job_host_name_of(rank->number), line);
    event_watch_close(&main_loop, &rank->pmi.watch);
}

static void start(struct local_rank *rank, const char *line)
{
    channel_drain(&rank->channel);
    if (pmi_number(line, "pmi_version", 0) != 1) {
        refuse_request(rank, line);
    } else if (rank->phase == RANK_PHASE_ACTIVE) {
        rank_refuse_second_program(rank);
    } else {
        rank->phase = RANK_PHASE_ACTIVE;
        rank->pmi.in_use = rank->pmi.was_used = true;
        reply(rank, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n");
    }
}

static int run_length(int rank)
{
    int end = rank;
    while (end < job.options.size && job.host_of[end] == job.host_of[rank])
        end++;
    return end - rank;
}

/* The fewest ranks whose hosts, repeated, give those of all. */
static int period_of_hosts(void)
{
    int size = job.options.size;
    for (int period = run_length(0); period < size; period += run_length(period))
        if (job.host_of[period] == job.host_of[0] &&
            memcmp(job.host_of, job.host_of + period, (size - period) * sizeof(int32_t)) == 0)
            return period;
    return size;
}

/* Blocks of first host, hosts and ranks on each. Empty if it is too long; the client then works the
 * hosts out by itself. */
static const char *process_mapping(void)
{
    static char text[VALUE_LIMIT + 64];
    static bool known;
    if (known)
        return text;
    known = true;
    int period = period_of_hosts(), first_host = job_first_host_with_ranks();
    int length = sprintf(text, "(vector");
    for (int rank = 0; rank < period && length < VALUE_LIMIT;) {
        int host = job.host_of[rank], each = run_length(rank), hosts = 0;
        for (; rank < period && job.host_of[rank] == host + hosts && run_length(rank) == each;
             rank += each)
            hosts++;
        length += sprintf(text + length, ",(%d,%d,%d)", host - first_host, hosts, each);
    }
    length += sprintf(text + length, ")");
    if (length >= VALUE_LIMIT)
        *text = '\0';
    return text;
}

static void get(const struct local_rank *rank, const char *key)
{
    const char *value = pmi_store_get(key);
    if (strcmp(key, "PMI_process_mapping") == 0 && *process_mapping())
        value = process_mapping();
    if (value)
        reply(rank, "cmd=get_result rc=0 msg=success value=%s\n", value);
    else
        reply(rank, "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
}

static void abort_job(struct local_rank *rank, int code)
{
    int32_t status = code != 0 && (code & 0xff) == 0 ? EXIT_FAILURE : code & 0xff;
    rank_drain_output(rank);
    route_send(LAUNCHER_MSG_ABORT, rank->number, PARTY_FRONTEND, &status, sizeof status);
}

static void serve(struct local_rank *rank, const char *line)
{
    char command[32], key[KEY_LIMIT + 1], value[VALUE_LIMIT + 1];
    if (!pmi_field(line, "cmd", command, sizeof command))
        *command = '\0';
    bool has_key = pmi_field(line, "key", key, sizeof key);
    if (strcmp(command, "init") == 0) {
        start(rank, line);
    } else if (strcmp(command, "get_maxes") == 0) {
        reply(rank, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d\n", NAME_LIMIT, KEY_LIMIT,
              VALUE_LIMIT);
    } else if (strcmp(command, "get_appnum") == 0) {
        reply(rank, "cmd=appnum appnum=%d\n", job_application_of(rank->number));
    } else if (strcmp(command, "get_universe_size") == 0) {
        reply(rank, "cmd=universe_size size=%d\n", job.options.universe_size);
    } else if (strcmp(command, "get_my_kvsname") == 0) {
        reply(rank, "cmd=my_kvsname kvsname=weft_%" PRIx64 "\n", job.options.id);
    } else if (strcmp(command, "get") == 0 && has_key) {
        get(rank, key);
    } else if (strcmp(command, "put") == 0 && has_key &&
               pmi_field(line, "value", value, sizeof value)) {
        pmi_store_put(key, value);
        reply(rank, "cmd=put_result rc=0 msg=success\n");
    } else if (strcmp(command, "barrier_in") == 0 && !rank->pmi.in_barrier) {
        rank->pmi.in_barrier = true;
        tree_barrier_enter(rank);
    } else if (strcmp(command, "finalize") == 0 && rank->pmi.in_use) {
        rank->phase = RANK_PHASE_FINALIZED;
        rank->pmi.in_use = false;
        reply(rank, "cmd=finalize_ack\n");
    } else if (strcmp(command, "abort") == 0) {
        abort_job(rank, pmi_number(line, "exitcode", EXIT_FAILURE));
    } else {
        refuse_request(rank, line);
    }
}

/* True if there may be more. */
static bool read_once(struct local_rank *rank)
{
    struct byte_queue *input = &rank->pmi.input;
    enum read_result result = byte_queue_read(input, rank->pmi.watch.descriptor);
    for (char *end; rank->pmi.watch.events && input->size > 0 &&
                    (end = memchr(byte_queue_front(input), '\n', input->size));) {
        const char *line = byte_queue_front(input);
        *end = '\0';
        byte_queue_consume(input, end + 1 - line);
        serve(rank, line);
    }
    if (input->size > LINE_LIMIT)
        refuse_request(rank, byte_queue_front(input));
    if (result == READ_END)
        event_watch_close(&main_loop, &rank->pmi.watch);
    return result == READ_SOME;
}

void pmi_server_drain(struct local_rank *rank)
{
    while (rank->pmi.watch.events && read_once(rank))
        continue;
}

static void readable(struct event_watch *watch)
{
    read_once(CONTAINER_OF(watch, struct local_rank, pmi.watch));
}

int pmi_server_open(struct local_rank *rank)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    rank->pmi.watch = (struct event_watch){.descriptor = ends[0], .ready = readable};
    main_loop_watch(&rank->pmi.watch, EPOLLIN);
    struct agent_contact contact = rank_server_contact(rank->number);
    contact_name_socket(ends[1], &contact);
    return ends[1];
}

void pmi_server_pass_barrier(struct local_rank *rank)
{
    if (rank->pmi.in_barrier)
        reply(rank, "cmd=barrier_out\n");
    rank->pmi.in_barrier = false;
}
