#include "launcher/tree/tree_barrier.h"

#include "bootstrap/host_table.h"
#include "launcher/agent/host_table_writer.h"
#include "launcher/agent/pmi_store.h"
#include "launcher/agent/rank_server.h"
#include "launcher/common/job.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct barrier_member {
    int live_ranks; /* without any it does not count, and what it sends may be for a past barrier */
    enum barrier_state state;
};

static struct barrier_member *members; /* this host's ranks, then the children */
static int member_count;
static int live_members[BARRIER_STATE_COUNT]; /* by state */
static enum barrier_state reported;
static struct byte_queue unsent_addresses;

static struct barrier_member *child_member(int host)
{
    return &members[ranks.count + tree_child_towards(host)];
}

/* NULL if the rank is outside this subtree. */
static struct barrier_member *member_of(int rank)
{
    int host = job.host_of[rank];
    if (host == job.host)
        return &members[ranks_find(rank) - ranks.items];
    return host > job.host && host < job.hosts_end ? child_member(host) : NULL;
}

static void begin_barrier(void)
{
    memset(live_members, 0, sizeof live_members);
    for (int i = 0; i < member_count; i++) {
        members[i].state = BARRIER_EMPTY;
        live_members[BARRIER_EMPTY] += members[i].live_ranks > 0;
    }
    reported = BARRIER_EMPTY;
}

void tree_barrier_start(void)
{
    free(members);
    member_count = ranks.count + tree_child_count();
    members = xcalloc(member_count, sizeof *members);
    for (int rank = 0; rank < job.options.size; rank++) {
        struct barrier_member *member = member_of(rank);
        if (member)
            member->live_ranks++;
    }
    begin_barrier();
}

static enum barrier_state combined_state(void)
{
    if (live_members[BARRIER_PARTIAL] + live_members[BARRIER_FULL] == 0)
        return BARRIER_EMPTY;
    return live_members[BARRIER_PARTIAL] + live_members[BARRIER_EMPTY] == 0 ? BARRIER_FULL
                                                                            : BARRIER_PARTIAL;
}

static void flush_addresses(void)
{
    if (unsent_addresses.size > 0)
        route_send(LAUNCHER_MSG_ADDRESSES, PARTY_FRONTEND, PARTY_FRONTEND, unsent_addresses.memory,
                   unsent_addresses.size);
    byte_queue_clear(&unsent_addresses);
}

static void make_room_for_addresses(size_t size)
{
    if (unsent_addresses.size + size > CHANNEL_PIECE_SIZE)
        flush_addresses();
}

/* On the first host, the barrier may pass within this call. */
static void report_change(void)
{
    if (combined_state() == reported)
        return;
    reported = combined_state();
    if (reported == BARRIER_FULL) {
        pmi_store_flush();
        flush_addresses();
    }
    route_send(LAUNCHER_MSG_BARRIER_STATE, PARTY_FRONTEND, PARTY_FRONTEND, &(int32_t){reported},
               sizeof(int32_t));
}

static void set_state(struct barrier_member *member, enum barrier_state state)
{
    if (member->live_ranks == 0)
        return;
    assert(live_members[member->state] > 0);
    live_members[member->state]--;
    live_members[member->state = state]++;
    report_change();
}

void tree_barrier_enter(struct local_rank *rank)
{
    struct barrier_member *member = &members[rank - ranks.items];
    if (rank->address_is_new && !rank->pmi.in_use && member->live_ranks > 0) {
        struct address_record record = {rank->number, rank->address.size};
        make_room_for_addresses(sizeof record + record.size);
        byte_queue_append(&unsent_addresses, &record, sizeof record);
        byte_queue_append(&unsent_addresses, rank->address.memory, record.size);
    }
    rank->address_is_new = false;
    set_state(member, BARRIER_FULL);
}

bool tree_barrier_receive(int host, const struct launcher_message *message)
{
    if (message->type == LAUNCHER_MSG_ADDRESSES) {
        if (child_member(host)->live_ranks > 0) {
            make_room_for_addresses(message->size);
            byte_queue_append(&unsent_addresses, message->body, message->size);
        }
        return true;
    }
    uint32_t state;
    if (!launcher_message_read(message, &state, sizeof state) || state >= BARRIER_STATE_COUNT)
        return false;
    set_state(child_member(host), state);
    return true;
}

void tree_barrier_exclude_dead(const struct launcher_message *message)
{
    struct rank_exit_event event;
    for (size_t done = 0; done + sizeof event <= message->size; done += sizeof event) {
        memcpy(&event, message->body + done, sizeof event);
        if (!event.died || event.rank < 0 || event.rank >= job.options.size)
            continue;
        struct barrier_member *member = member_of(event.rank);
        if (member && member->live_ranks > 0 && --member->live_ranks == 0)
            live_members[member->state]--;
    }
    report_change();
}

void tree_barrier_pass(void)
{
    begin_barrier();
    uint64_t table_size = host_table_writer_commit();
    rank_server_broadcast(&(struct launcher_message){LAUNCHER_MSG_BARRIER_PASSED, PARTY_FRONTEND,
                                                     PARTY_AGENTS, (const char *)&table_size,
                                                     table_size ? sizeof table_size : 0});
}
