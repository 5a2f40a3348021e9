/* What a rank receives from the agent of the native launcher. */
#include "base/hex.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/launcher_protocol.h"
#include "bootstrap/liveness.h"
#include "fuzz/support/bootstrap.h"

#include <errno.h>
#include <sys/socket.h>

static int agent = -1;

/* The rank's first connection leads to the input. Its second, for kill-on-close, is refused. */
int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    (void)address, (void)size;
    bool first = agent >= 0 && dup2(agent, descriptor) >= 0;
    close(agent);
    agent = -1;
    errno = ECONNREFUSED;
    return first ? 0 : -1;
}

static void add_header(struct draft *draft, enum launcher_message_type type, size_t size)
{
    draft_add(draft, &(struct launcher_header){type, size, 0, 1}, sizeof(struct launcher_header));
}

static void seed_with_hosts(int host_count)
{
    static struct draft draft;
    static const int32_t host_of[] = {0, 0, 1, 1};
    size_t table_size = host_count > 1 ? sizeof host_of : 0;
    struct launcher_welcome welcome = {.size = COUNT_OF(host_of),
                                       .universe_size = 8,
                                       .host_count = host_count,
                                       .local_rank = 1,
                                       .local_size = (int)COUNT_OF(host_of) / host_count,
                                       .fault_tolerant = host_count > 1};
    add_header(&draft, LAUNCHER_MSG_WELCOME, sizeof welcome + table_size);
    draft_add(&draft, &welcome, sizeof welcome);
    draft_add(&draft, host_of, table_size);
    add_header(&draft, LAUNCHER_MSG_ADDRESS, strlen("an address"));
    draft_add(&draft, "an address", strlen("an address"));
    add_header(&draft, LAUNCHER_MSG_BARRIER_PASSED, 0);
    add_header(&draft, LAUNCHER_MSG_RELAY, strlen("words"));
    draft_add(&draft, "words", strlen("words"));
    add_header(&draft, LAUNCHER_MSG_EXIT_EVENTS, sizeof(struct rank_exit_event));
    draft_add(&draft, &(struct rank_exit_event){2, true}, sizeof(struct rank_exit_event));
    if (!this_job.size) { /* makes the method known to bootstrap.c */
        agent = fuzz_socket(draft.bytes, draft.size);
        CHECK_EQUAL(bootstrap_start(), 0);
        close(bootstrap_state.descriptor);
    }
    draft_finish(&draft);
}

void fuzz_start(void)
{
    struct agent_contact contact = {.rank = 1};
    char text[2 * sizeof contact + 1];
    hex_encode(text, &contact, sizeof contact);
    setenv(CONTACT_VARIABLE, text, true);
    seed_with_hosts(1);
    seed_with_hosts(2);
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    agent = fuzz_socket(bytes, size);
    free(liveness.dead);
    liveness = (struct liveness){0};
    return bootstrap_from(&bootstrap_native);
}
