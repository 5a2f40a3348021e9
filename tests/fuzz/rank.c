/* What a rank receives from the agent of the native launcher. The input's last bytes are also the
 * host table. */
#include "base/hex.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/launcher_protocol.h"
#include "bootstrap/liveness.h"
#include "fuzz/support/bootstrap.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

struct seed_table {
    int32_t host_of[4];
    uint32_t offsets[4];
    struct address_record record;
    char address[4];
};

static int agent = -1;
static const uint8_t *table_bytes;
static size_t table_size;

static void use_input(const uint8_t *bytes, size_t size)
{
    agent = fuzz_socket(bytes, size);
    table_size = MIN(size, sizeof(struct seed_table));
    table_bytes = bytes + size - table_size;
}

ssize_t recvmsg(int descriptor, struct msghdr *message, int flags)
{
    (void)flags;
    ssize_t got = recv(descriptor, message->msg_iov->iov_base, message->msg_iov->iov_len, 0);
    if (got != sizeof(struct launcher_header) ||
        ((struct launcher_header *)message->msg_iov->iov_base)->type != LAUNCHER_MSG_WELCOME) {
        message->msg_controllen = 0;
        return got;
    }
    static int table = -1;
    if (table < 0)
        table = memfd_create("table", 0);
    CHECK_EQUAL(ftruncate(table, 0), 0);
    CHECK_EQUAL(pwrite(table, table_bytes, table_size, 0), table_size);
    struct cmsghdr *rights = CMSG_FIRSTHDR(message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof table), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &(int){dup(table)}, sizeof table);
    return got;
}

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
    static const struct seed_table table = {
        {0, 0, 1, 1}, {offsetof(struct seed_table, record)}, {0, 4}, {1, 2, 3, 4}};
    struct launcher_welcome welcome = {.size = COUNT_OF(table.host_of),
                                       .universe_size = 8,
                                       .host_count = host_count,
                                       .local_rank = 1,
                                       .local_size = (int)COUNT_OF(table.host_of) / host_count,
                                       .fault_tolerant = host_count > 1};
    add_header(&draft, LAUNCHER_MSG_WELCOME, sizeof welcome);
    draft_add(&draft, &welcome, sizeof welcome);
    add_header(&draft, LAUNCHER_MSG_BARRIER_PASSED, sizeof(uint64_t));
    draft_add(&draft, &(uint64_t){sizeof table}, sizeof(uint64_t));
    if (!welcome.fault_tolerant) {
        add_header(&draft, LAUNCHER_MSG_ADDRESS, strlen("an address"));
        draft_add(&draft, "an address", strlen("an address"));
    }
    add_header(&draft, LAUNCHER_MSG_BARRIER_PASSED, 0);
    add_header(&draft, LAUNCHER_MSG_RELAY, strlen("words"));
    draft_add(&draft, "words", strlen("words"));
    add_header(&draft, LAUNCHER_MSG_EXIT_EVENTS, sizeof(struct rank_exit_event));
    draft_add(&draft, &(struct rank_exit_event){2, true}, sizeof(struct rank_exit_event));
    draft_add(&draft, &table, sizeof table);
    if (!this_job.size) { /* makes the method known to bootstrap.c */
        use_input(draft.bytes, draft.size);
        CHECK_EQUAL(bootstrap_start(), 0);
        close(bootstrap_state.descriptor);
        host_table_close();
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
    use_input(bytes, size);
    free(liveness.dead);
    liveness = (struct liveness){0};
    return bootstrap_from(&bootstrap_native);
}
