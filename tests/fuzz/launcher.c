/* What the front end and the agents receive. The first byte says who sends the rest. There are
 * three hosts with two ranks each, but no process stands behind any of them. */
#include "fuzz/support/fuzz.h"
#include "launcher/agent/rank_server.h"
#include "launcher/agent/ranks.h"
#include "launcher/common/job.h"
#include "launcher/frontend/slot_client.h"
#include "launcher/frontend/slot_server.h"
#include "launcher/iof/output_format.h"
#include "launcher/iof/output_writer.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree.h"
#include "launcher/tree/tree_barrier.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum input_kind {
    JOB_TO_AGENT,
    AGENT_TO_LAUNCHER,
    LAUNCHER_TO_AGENT,
    RANK_TO_LAUNCHER,
    INPUT_KINDS
};
enum { HOSTS = 3, RANKS_PER_HOST = 2 };

static struct local_rank local_ranks[RANKS_PER_HOST];
static struct draft draft;
static bool refused;

/* Whatever the input says, no signal leaves this process. */
int kill(pid_t process, int number)
{
    (void)process, (void)number;
    return 0;
}

static void begin(enum input_kind kind)
{
    draft_add(&draft, &(uint8_t){kind}, 1);
}

static void add_message(enum launcher_message_type type, int from, int to, const void *body,
                        size_t size)
{
    draft_add(&draft, &(struct launcher_header){type, size, from, to},
              sizeof(struct launcher_header));
    draft_add(&draft, body, size);
}

static void add_number(enum launcher_message_type type, int from, int to, int32_t number)
{
    add_message(type, from, to, &number, sizeof number);
}

static void describe_job(void)
{
    static int32_t host_of[HOSTS * RANKS_PER_HOST] = {0, 0, 1, 1, 2, 2};
    static struct job_application applications[] = {
        {.size = 4, .directory = "/", .search_path = ""},
        {.size = 2, .directory = "/tmp", .search_path = "/opt"}};
    job = (struct job){
        .options = {.size = COUNT_OF(host_of), .share_rule = SHARE_RULE_DEFAULT, .fan_out = 1},
        .application_count = COUNT_OF(applications),
        .applications = applications,
        .host_of = host_of,
        .agent_path = "mpiexec",
        .cpu_set = "c0-3",
        .stdin_ranks = "0",
        .synthetic_topology = "",
        .hosts_end = 1};
    string_list_add_split(&applications[0].arguments, "first -x", " ");
    string_list_add_split(&applications[1].arguments, "second", " ");
    string_list_add_split(&applications[1].settings, "B=2", " ");
    string_list_add_split(&job.environment, "A=1 PATH=/bin", " ");
    string_list_add_split(&job.hosts, "a b c", " ");
    string_list_add_split(&job.remote_shell, "ssh -x", " ");
}

static void add_slots(enum slot_message_kind kind, int from, int used)
{
    struct byte_queue body = slot_message_create((struct slot_header){kind, 1}, NULL, 0);
    slot_record_append(&body, "b", (struct host_usage){.used = used});
    add_message(LAUNCHER_MSG_SLOTS, from, PARTY_FRONTEND, body.memory, body.size);
    byte_queue_clear(&body);
}

static void seed_slots(void)
{
    static struct launch_options options;
    slot_server_start(&options);
    begin(AGENT_TO_LAUNCHER);
    add_slots(SLOTS_CLOSE, 2, 0); /* of a client that another input has left */
    add_slots(SLOTS_LOCK, 2, 0);
    add_slots(SLOTS_CHANGE, 2, 3);
    add_slots(SLOTS_CLOSE, 2, 0);
    draft_finish(&draft);
}

static void seed_tree(void)
{
    begin(AGENT_TO_LAUNCHER);
    add_message(LAUNCHER_MSG_STDOUT, 2, PARTY_FRONTEND, "one\ntwo", 7);
    add_message(LAUNCHER_MSG_STDERR, PARTY_FRONTEND, PARTY_FRONTEND, "three\n", 6);
    add_number(LAUNCHER_MSG_BARRIER_STATE, PARTY_FRONTEND, PARTY_FRONTEND, BARRIER_FULL);
    add_message(LAUNCHER_MSG_FETCH, 4, 1, NULL, 0);
    add_message(LAUNCHER_MSG_ADDRESS, 4, 0, "addr", 4);
    add_message(LAUNCHER_MSG_STDIN_REQUEST, 0, PARTY_FRONTEND, NULL, 0);
    add_message(LAUNCHER_MSG_DISCONNECTED, 5, PARTY_FRONTEND, NULL, 0);
    add_message(LAUNCHER_MSG_EXITED, 5, PARTY_FRONTEND,
                &(struct rank_exit){5, SIGSEGV, RANK_PHASE_ACTIVE}, sizeof(struct rank_exit));
    add_message(LAUNCHER_MSG_CHECK_REPORT, 2, PARTY_FRONTEND, "12345678mistake", 15);
    add_message(LAUNCHER_MSG_CRASH_REPORT, 2, PARTY_FRONTEND, "SIGBUS\nwhy\nf at f.c:1\n", 22);
    add_message(LAUNCHER_MSG_STACK_REPLY, 2, PARTY_FRONTEND, "\1\0\0\0\2\0\0\0main\n", 13);
    add_number(LAUNCHER_MSG_UNREACHABLE, 2, PARTY_FRONTEND, 4);
    add_message(LAUNCHER_MSG_HOSTS_LOST, PARTY_FRONTEND, PARTY_FRONTEND, "\2\0\0\0\3\0\0\0why", 11);
    add_number(LAUNCHER_MSG_ABORT, 2, PARTY_FRONTEND, 3);
    add_message(LAUNCHER_MSG_PMI_VALUES, 2, PARTY_FRONTEND, "key\0value", 10);
    add_message(LAUNCHER_MSG_FAILURE, PARTY_FRONTEND, PARTY_FRONTEND, "\1\0\0\0reason", 10);
    draft_finish(&draft);

    begin(LAUNCHER_TO_AGENT);
    add_message(LAUNCHER_MSG_ADDRESSES, PARTY_FRONTEND, PARTY_AGENTS, "\4\0\0\0\2\0\0\0ab", 10);
    add_message(LAUNCHER_MSG_BARRIER_PASSED, PARTY_FRONTEND, PARTY_AGENTS, NULL, 0);
    add_message(LAUNCHER_MSG_STDIN, PARTY_FRONTEND, 2, "text", 4);
    add_message(LAUNCHER_MSG_FETCH, 0, 3, NULL, 0);
    add_number(LAUNCHER_MSG_KILL_RANK, PARTY_FRONTEND, 3, 0);
    add_number(LAUNCHER_MSG_STATUS_QUERY, PARTY_FRONTEND, PARTY_AGENTS, 1);
    add_message(LAUNCHER_MSG_STACK_QUERY, PARTY_FRONTEND, PARTY_AGENTS, "\1\0\0\0\0\0\0\0", 8);
    add_message(LAUNCHER_MSG_EXIT_EVENTS, PARTY_FRONTEND, PARTY_AGENTS,
                &(struct rank_exit_event){4, true}, sizeof(struct rank_exit_event));
    add_number(LAUNCHER_MSG_PAUSE_OUTPUT, PARTY_FRONTEND, PARTY_AGENTS, 0);
    add_message(LAUNCHER_MSG_PMI_VALUES, PARTY_FRONTEND, PARTY_AGENTS, "key\0value", 10);
    add_number(LAUNCHER_MSG_SIGNAL, PARTY_FRONTEND, PARTY_AGENTS, SIGUSR1);
    add_number(LAUNCHER_MSG_STOP, PARTY_FRONTEND, PARTY_AGENTS, SIGTERM);
    draft_finish(&draft);
}

void fuzz_start(void)
{
    CHECK(freopen("/dev/null", "r", stdin));
    signal(SIGPIPE, SIG_IGN);
    describe_job();
    tree_start();
    rank_server_open();
    output_format.prefix = "[%r] ";

    struct byte_queue body = {0};
    job_encode(&body, 1, HOSTS);
    begin(JOB_TO_AGENT);
    draft_add(&draft, body.memory, body.size);
    draft_finish(&draft);
    byte_queue_clear(&body);

    seed_tree();
    seed_slots();
    begin(RANK_TO_LAUNCHER);
    add_message(LAUNCHER_MSG_PUBLISH, 1, 1, "addr", 4);
    add_message(LAUNCHER_MSG_BARRIER, 1, PARTY_FRONTEND, NULL, 0);
    add_message(LAUNCHER_MSG_FETCH, 1, 0, NULL, 0);
    add_message(LAUNCHER_MSG_FETCH, 1, 5, NULL, 0);
    add_message(LAUNCHER_MSG_RELAY, 1, 0, "words", 5);
    add_number(LAUNCHER_MSG_ABORT, 1, PARTY_FRONTEND, 3);
    add_number(LAUNCHER_MSG_FINALIZED, 1, 1, true);
    draft_finish(&draft);
}

static void check_job(void)
{
    CHECK(job.host > 0 && job.host < job.hosts_end && job.hosts_end <= job.hosts.count);
    for (int rank = 0; rank < job.options.size; rank++) {
        CHECK(job_host_name_of(rank));
        CHECK(job.applications[job_application_of(rank)].arguments.items[0]);
    }
}

static bool decode_job(const uint8_t *bytes, size_t size)
{
    struct job usual = job;
    job = (struct job){0};
    bool accepted =
        job_decode(&(struct launcher_message){.body = (const char *)bytes, .size = size});
    if (accepted)
        check_job();
    for (int i = 0; i < job.application_count && job.applications[i].directory; i++) {
        string_list_clear(&job.applications[i].arguments);
        string_list_clear(&job.applications[i].settings);
        string_list_clear(&job.applications[i].removed);
        free(job.applications[i].search_path);
        free(job.applications[i].directory);
    }
    string_list_clear(&job.environment);
    string_list_clear(&job.hosts);
    string_list_clear(&job.remote_shell);
    free(job.applications);
    free(job.host_of);
    free(job.agent_path);
    string_list_clear(&job.cpu_lists);
    free(job.cpu_set);
    free(job.stdin_ranks);
    free(job.synthetic_topology);
    job = usual;
    return accepted;
}

static bool forward(struct launcher_channel *channel, const struct launcher_message *message)
{
    (void)channel;
    refused = !route_message(message);
    return !refused;
}

static void ignore_loss(struct launcher_channel *channel)
{
    (void)channel;
}

static bool receive_from_tree(const uint8_t *bytes, size_t size)
{
    struct launcher_channel channel = {
        .received = forward, .lost = ignore_loss, .message_limit = CHANNEL_MESSAGE_LIMIT};
    int descriptor = fuzz_socket(bytes, size);
    refused = false;
    channel_open(&channel, descriptor, descriptor);
    channel_drain(&channel);
    return !refused;
}

static bool receive_from_rank(const uint8_t *bytes, size_t size)
{
    struct local_rank *rank = &local_ranks[1];
    struct agent_contact contact = rank_server_contact(rank->number);
    int descriptor = abstract_socket_connect(SOCKET_AGENT, contact.agent, 0);
    add_message(LAUNCHER_MSG_HELLO, rank->number, rank->number,
                &(struct launcher_hello){LAUNCHER_PROTOCOL_VERSION}, sizeof(struct launcher_hello));
    CHECK_EQUAL(write(descriptor, draft.bytes, draft.size), draft.size);
    CHECK_EQUAL(write(descriptor, bytes, size), size);
    draft.size = 0;
    main_loop_run_once();
    CHECK(rank->channel.open);
    channel_drain(&rank->channel);
    bool accepted = rank->channel.open;
    close(descriptor);
    channel_drain(&rank->channel);
    event_timer_stop(&main_loop, &rank->wrapper_timer);
    byte_queue_clear(&rank->address);
    return accepted;
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return false;
    enum input_kind kind = *bytes % INPUT_KINDS;
    if (kind == JOB_TO_AGENT)
        return decode_job(bytes + 1, size - 1);
    job.host = kind == LAUNCHER_TO_AGENT;
    job.hosts_end = HOSTS;
    job.options.fault_tolerant = *bytes / INPUT_KINDS % 2 == 0;
    ranks = (struct local_ranks){.items = local_ranks, .count = RANKS_PER_HOST};
    for (int i = 0; i < RANKS_PER_HOST; i++)
        local_ranks[i] = (struct local_rank){.number = job.host * RANKS_PER_HOST + i};
    tree_barrier_start();
    bool accepted =
        (kind == RANK_TO_LAUNCHER ? receive_from_rank : receive_from_tree)(bytes + 1, size - 1);
    output_writer_flush();
    return accepted;
}
