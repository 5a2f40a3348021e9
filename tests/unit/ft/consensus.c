/* The consensus protocol in a simulated network. Members start at any time, die before any of their
 * steps (also in the midst of a broadcast), lose any of their last messages when they do, and learn
 * of each death late and separately. All who decide, even if they die afterwards, must decide the
 * same; every survivor must decide, and its contribution must count. */
#include "ft/consensus.h"
#include "check.h"

enum { MOST_MEMBERS = 6, MOST_IN_FLIGHT = 8, NEVER = 1 << 20 };

/* The contributors, and who combined their contributions. */
struct simulated_value {
    unsigned contributors;
    int combiner;
};

struct simulated_channel {
    struct {
        enum consensus_message type;
        struct simulated_value value;
    } messages[MOST_IN_FLIGHT];
    int sent, delivered;
};

static struct simulated_member {
    struct consensus consensus;
    uint8_t received[MOST_MEMBERS];
    bool started, finished, dead;
    int steps_left;
    unsigned known_dead, contributions;
    struct simulated_value value;
    struct simulated_channel from[MOST_MEMBERS];
} members[MOST_MEMBERS];

static int count;
static struct simulated_value decision;

/* False if the member is dead, perhaps as of now. */
static bool take_step(struct simulated_member *member)
{
    if (!member->dead && member->steps_left-- == 0) {
        member->dead = true;
        for (int other = 0; other < count; other++) {
            struct simulated_channel *channel = &members[other].from[member - members];
            channel->sent = (int)random_between(channel->delivered, channel->sent);
        }
    }
    return !member->dead;
}

static bool is_gone(struct consensus *consensus, int other)
{
    return members[consensus->self].known_dead >> other & 1;
}

static void send_message(struct consensus *consensus, int to, enum consensus_message type)
{
    struct simulated_member *member = &members[consensus->self];
    struct simulated_channel *channel = &members[to].from[consensus->self];
    CHECK(to != consensus->self && channel->sent < MOST_IN_FLIGHT);
    if (!take_step(member))
        return;
    channel->messages[channel->sent].type = type;
    channel->messages[channel->sent++].value = member->value;
}

static void combine(struct consensus *consensus)
{
    struct simulated_member *member = &members[consensus->self];
    member->value =
        (struct simulated_value){member->contributions | 1u << consensus->self, consensus->self};
}

static void advance(struct simulated_member *member)
{
    if (member->finished || !consensus_advance(&member->consensus) || !take_step(member))
        return;
    member->finished = true;
    if (!decision.contributors)
        decision = member->value;
    CHECK_EQUAL(member->value.contributors, decision.contributors);
    CHECK_EQUAL(member->value.combiner, decision.combiner);
}

static void deliver(struct simulated_member *member, int from)
{
    struct simulated_channel *channel = &member->from[from];
    enum consensus_message type = channel->messages[channel->delivered].type;
    struct simulated_value value = channel->messages[channel->delivered++].value;
    if (member->finished) {
        if (consensus_needs_reply(type))
            send_message(&member->consensus, from, CONSENSUS_DECIDED);
        return;
    }
    member->contributions |= (unsigned)(type == CONSENSUS_CONTRIBUTION) << from;
    if (consensus_receive(&member->consensus, from, type))
        member->value = value;
}

static bool has_message(const struct simulated_member *member, int from)
{
    return member->started && member->from[from].delivered < member->from[from].sent;
}

static bool has_unnoticed_death(const struct simulated_member *member, int of)
{
    return members[of].dead && !(member->known_dead >> of & 1);
}

/* Lets one thing happen that concerns these two, if any can. */
static bool try_event(struct simulated_member *member, int other)
{
    bool starts = member == &members[other] && !member->started;
    if (member->dead ||
        !(starts || has_message(member, other) || has_unnoticed_death(member, other)))
        return false;
    if (!take_step(member))
        return true;
    if (starts)
        member->started = true;
    else if (has_message(member, other) && (!has_unnoticed_death(member, other) || random_below(2)))
        deliver(member, other);
    else
        member->known_dead |= 1u << other;
    if (member->started)
        advance(member);
    return true;
}

static bool any_event(void)
{
    int pairs = count * count, first = (int)random_below(pairs);
    for (int i = 0; i < pairs; i++)
        if (try_event(&members[(first + i) % pairs / count], (first + i) % count))
            return true;
    return false;
}

static void simulate(const int *lifetimes)
{
    static const struct consensus_calls calls = {is_gone, send_message, combine};
    decision = (struct simulated_value){0};
    for (int self = 0; self < count; self++) {
        members[self] = (struct simulated_member){.steps_left = lifetimes[self]};
        consensus_init(&members[self].consensus, &calls, count, self, members[self].received);
    }
    while (any_event())
        continue;
    for (int self = 0; self < count; self++) {
        CHECK(members[self].dead || (members[self].finished && decision.contributors >> self & 1));
        CHECK(members[self].started || !(decision.contributors >> self & 1));
    }
}

int main(void)
{
    /* The first two leaders die at every pair of steps. */
    for (count = 2; count <= 4; count++)
        for (int first = 0; first <= 5 * count; first++)
            for (int second = 0; second <= 6 * count; second++)
                for (int order = 0; order < 40; order++)
                    simulate((int[]){first, second, NEVER, NEVER});
    for (int run = 0; run < 60000; run++) {
        int lifetimes[MOST_MEMBERS];
        count = (int)random_between(1, MOST_MEMBERS);
        for (int self = 0; self < count; self++)
            lifetimes[self] = random_below(3) ? (int)random_below(6L * count) : NEVER;
        simulate(lifetimes);
    }
    return 0;
}
