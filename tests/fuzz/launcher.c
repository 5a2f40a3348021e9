/* What the launcher and its agents hear. The first byte says whose words the rest is. There are
 * three hosts with two ranks each, but no process stands behind any of them. */
#include "fuzz/support/fuzz.h"
#include "launcher/agent/rank_server.h"
#include "launcher/agent/ranks.h"
#include "launcher/common/job.h"
#include "launcher/iof/output_writer.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum speech { JOB_TO_AGENT, AGENT_TO_LAUNCHER, LAUNCHER_TO_AGENT, RANK_TO_LAUNCHER, SPEECHES };
enum { HOSTS = 3, RANKS_PER_HOST = 2 };

static struct rank local_ranks[RANKS_PER_HOST];
static struct draft draft;
static bool refused;

/* Whatever the input says, no signal leaves this process. */
int kill(pid_t process, int number)
{
    (void)process, (void)number;
    return 0;
}

static void begin(enum speech speech)
{
    draft_add(&draft, &(uint8_t){speech}, 1);
}

static void say(enum message_type type, int from, int to, const void *body, size_t size)
{
    draft_add(&draft, &(struct envelope){type, size, from, to}, sizeof(struct envelope));
    draft_add(&draft, body, size);
}

static void say_number(enum message_type type, int from, int to, int32_t number)
{
    say(type, from, to, &number, sizeof number);
}

static void describe_job(void)
{
    static int32_t host_of[HOSTS * RANKS_PER_HOST] = {0, 0, 1, 1, 2, 2};
    static struct application applications[] = {{.size = 4, .directory = "/"},
                                                {.size = 2, .directory = "/tmp"}};
    job = (struct job){.options = {.size = COUNT_OF(host_of), .cores_per_rank = 1, .fan_out = 1},
                       .application_count = COUNT_OF(applications),
                       .applications = applications,
                       .host_of = host_of,
                       .agent_path = "mpiexec",
                       .hosts_end = 1};
    strings_add_split(&applications[0].arguments, "first -x", " ");
    strings_add_split(&applications[1].arguments, "second", " ");
    strings_add_split(&applications[1].settings, "B=2", " ");
    strings_add_split(&job.environment, "A=1 PATH=/bin", " ");
    strings_add_split(&job.hosts, "a b c", " ");
    strings_add_split(&job.remote_shell, "ssh -x", " ");
}

static void seed_tree(void)
{
    begin(AGENT_TO_LAUNCHER);
    say(MESSAGE_STDOUT, 2, PARTY_LAUNCHER, "one\ntwo", 7);
    say(MESSAGE_STDERR, PARTY_LAUNCHER, PARTY_LAUNCHER, "three\n", 6);
    say(MESSAGE_BARRIER, 3, PARTY_LAUNCHER, NULL, 0);
    say(MESSAGE_FETCH, 4, 1, NULL, 0);
    say(MESSAGE_ADDRESS, 4, 0, "card", 4);
    say(MESSAGE_INPUT_WANTED, 0, PARTY_LAUNCHER, NULL, 0);
    say(MESSAGE_VANISHED, 5, PARTY_LAUNCHER, NULL, 0);
    say(MESSAGE_ENDED, 5, PARTY_LAUNCHER, &(struct ending){SIGSEGV, PHASE_ACTIVE},
        sizeof(struct ending));
    say(MESSAGE_FINDING, 2, PARTY_LAUNCHER, "12345678mistake", 15);
    say_number(MESSAGE_UNREACHABLE, 2, PARTY_LAUNCHER, 4);
    say(MESSAGE_HOSTS_LOST, PARTY_LAUNCHER, PARTY_LAUNCHER, "\2\0\0\0\3\0\0\0why", 11);
    say_number(MESSAGE_ABORT, 2, PARTY_LAUNCHER, 3);
    say(MESSAGE_PMI_VALUES, 2, PARTY_LAUNCHER, "key\0value", 10);
    say(MESSAGE_FAILURE, PARTY_LAUNCHER, PARTY_LAUNCHER, "\1\0\0\0reason", 10);
    draft_finish(&draft);

    begin(LAUNCHER_TO_AGENT);
    say(MESSAGE_BARRIER_PASSED, PARTY_LAUNCHER, PARTY_AGENTS, NULL, 0);
    say(MESSAGE_INPUT, PARTY_LAUNCHER, 2, "text", 4);
    say(MESSAGE_FETCH, 0, 3, NULL, 0);
    say_number(MESSAGE_EXPEL, PARTY_LAUNCHER, 3, 0);
    say_number(MESSAGE_CENSUS, PARTY_LAUNCHER, PARTY_AGENTS, 1);
    say(MESSAGE_DEPARTURES, PARTY_LAUNCHER, PARTY_AGENTS, &(struct departure){4, true},
        sizeof(struct departure));
    say_number(MESSAGE_HOLD, PARTY_LAUNCHER, PARTY_AGENTS, 0);
    say(MESSAGE_PMI_VALUES, PARTY_LAUNCHER, PARTY_AGENTS, "key\0value", 10);
    say_number(MESSAGE_SIGNAL, PARTY_LAUNCHER, PARTY_AGENTS, SIGUSR1);
    say_number(MESSAGE_STOP, PARTY_LAUNCHER, PARTY_AGENTS, SIGTERM);
    draft_finish(&draft);
}

void fuzz_start(void)
{
    CHECK(freopen("/dev/null", "r", stdin));
    signal(SIGPIPE, SIG_IGN);
    describe_job();
    tree_start();
    service_open();
    console_tags_lines = true;

    struct buffer body = {0};
    job_encode(&body, 1, HOSTS);
    begin(JOB_TO_AGENT);
    draft_add(&draft, body.memory, body.size);
    draft_finish(&draft);
    buffer_clear(&body);

    seed_tree();
    begin(RANK_TO_LAUNCHER);
    say(MESSAGE_PUBLISH, 1, 1, "card", 4);
    say(MESSAGE_BARRIER, 1, PARTY_LAUNCHER, NULL, 0);
    say(MESSAGE_FETCH, 1, 0, NULL, 0);
    say(MESSAGE_FETCH, 1, 5, NULL, 0);
    say(MESSAGE_RELAY, 1, 0, "words", 5);
    say_number(MESSAGE_ABORT, 1, PARTY_LAUNCHER, 3);
    say_number(MESSAGE_FINALIZED, 1, 1, true);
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
    bool accepted = job_decode(&(struct message){.body = (const char *)bytes, .size = size});
    if (accepted)
        check_job();
    for (int i = 0; i < job.application_count && job.applications[i].directory; i++) {
        strings_clear(&job.applications[i].arguments);
        strings_clear(&job.applications[i].settings);
        free(job.applications[i].directory);
    }
    strings_clear(&job.environment);
    strings_clear(&job.hosts);
    strings_clear(&job.remote_shell);
    free(job.applications);
    free(job.host_of);
    free(job.agent_path);
    job = usual;
    return accepted;
}

static bool pass_on(struct link *link, const struct message *message)
{
    (void)link;
    refused = !route(message);
    return !refused;
}

static void ignore_loss(struct link *link)
{
    (void)link;
}

static bool hear_neighbour(const uint8_t *bytes, size_t size)
{
    struct link link = {
        .received = pass_on, .lost = ignore_loss, .message_limit = LINK_MESSAGE_LIMIT};
    int descriptor = fuzz_socket(bytes, size);
    refused = false;
    link_open(&link, descriptor, descriptor);
    link_drain(&link);
    return !refused;
}

static bool hear_rank(const uint8_t *bytes, size_t size)
{
    struct rank *rank = &local_ranks[1];
    struct contact contact = service_contact(rank->number);
    int descriptor = abstract_socket_connect(SOCKET_AGENT, contact.agent, 0);
    say(MESSAGE_HELLO, rank->number, rank->number, &(struct hello){PROTOCOL_VERSION},
        sizeof(struct hello));
    CHECK_EQUAL(write(descriptor, draft.bytes, draft.size), draft.size);
    CHECK_EQUAL(write(descriptor, bytes, size), size);
    draft.size = 0;
    loop_turn();
    CHECK(rank->link.open);
    link_drain(&rank->link);
    bool accepted = rank->link.open;
    close(descriptor);
    link_drain(&rank->link);
    event_timer_stop(&main_loop, &rank->vanished);
    buffer_clear(&rank->card);
    return accepted;
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return false;
    enum speech speech = *bytes % SPEECHES;
    if (speech == JOB_TO_AGENT)
        return decode_job(bytes + 1, size - 1);
    job.host = speech == LAUNCHER_TO_AGENT;
    job.hosts_end = HOSTS;
    job.options.fault_tolerant = *bytes / SPEECHES % 2 == 0;
    ranks = (struct ranks){.items = local_ranks, .count = RANKS_PER_HOST};
    for (int i = 0; i < RANKS_PER_HOST; i++)
        local_ranks[i] = (struct rank){.number = job.host * RANKS_PER_HOST + i};
    bool accepted = (speech == RANK_TO_LAUNCHER ? hear_rank : hear_neighbour)(bytes + 1, size - 1);
    console_flush();
    return accepted;
}
