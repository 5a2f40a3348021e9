#include "launcher/frontend/partition_arbitration.h"

#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <stdlib.h>

/* A rank that a peer cannot reach has most likely died, and its true cause is the one to report. */
enum { EXPULSION_DELAY = SECOND, RETRY_DELAY = 100 * MILLISECOND };

struct dispute {
    struct event_timer timer;
    int32_t accuser, accused;
};

struct party {
    bool ended, expelled;
    int opponent; /* in whose favour it is expelled */
};

struct host_record {
    int foe;               /* the other host in its latest expulsion */
    int unfinished;        /* expulsions between the two whose rank has yet to end */
    int proved_foe, feuds; /* the latest foe that was alive, and how many there have been */
};

static struct party *parties;       /* by rank */
static struct host_record *records; /* by host */

static struct party *party_of(int rank)
{
    if (!parties) {
        parties = allocate(job.options.size, sizeof *parties);
        records = allocate(job.hosts.count, sizeof *records);
    }
    return &parties[rank];
}

static bool is_out(int rank)
{
    return party_of(rank)->ended || party_of(rank)->expelled;
}

/* Whether an expulsion that concerns the host and a third one has yet to show who was to blame. */
static bool is_under_inquiry(int host, int other)
{
    return records[host].unfinished > 0 && records[host].foe != other;
}

static int feuds_counting(int host, int other)
{
    const struct host_record *record = &records[host];
    return record->feuds + (record->feuds == 0 || record->proved_foe != other);
}

static void begin_expulsion(int host, int other)
{
    records[host].foe = other;
    records[host].unfinished++;
}

static void end_expulsion(int host, int other, bool proved)
{
    records[host].unfinished--;
    if (!proved)
        return;
    records[host].feuds = feuds_counting(host, other);
    records[host].proved_foe = other;
}

static void expel(int rank, int32_t opponent)
{
    *party_of(rank) = (struct party){.expelled = true, .opponent = opponent};
    begin_expulsion(job.host_of[rank], job.host_of[opponent]);
    begin_expulsion(job.host_of[opponent], job.host_of[rank]);
    route_send(MESSAGE_EXPEL, PARTY_LAUNCHER, rank, &opponent, sizeof opponent);
}

/* False if that has to wait. */
static bool settle(int accuser, int accused)
{
    int near = job.host_of[accuser], far = job.host_of[accused];
    if (is_out(accuser) || is_out(accused))
        return true;
    if (is_under_inquiry(near, far) || is_under_inquiry(far, near))
        return false;
    if (feuds_counting(near, far) > feuds_counting(far, near))
        expel(accuser, accused);
    else
        expel(accused, accuser);
    return true;
}

static void hear(struct event_timer *timer)
{
    struct dispute *dispute = CONTAINER_OF(timer, struct dispute, timer);
    if (settle(dispute->accuser, dispute->accused))
        free(dispute);
    else
        event_timer_start(&main_loop, timer, RETRY_DELAY);
}

void disputes_add(int accuser, int accused)
{
    if (is_out(accuser) || is_out(accused))
        return;
    struct dispute *dispute = allocate(1, sizeof *dispute);
    *dispute = (struct dispute){.timer.expired = hear, .accuser = accuser, .accused = accused};
    event_timer_start(&main_loop, &dispute->timer, EXPULSION_DELAY);
}

void disputes_note_ending(int rank, bool host_answers)
{
    struct party *party = party_of(rank);
    party->ended = true;
    if (!party->expelled)
        return;
    end_expulsion(job.host_of[rank], job.host_of[party->opponent], host_answers);
    end_expulsion(job.host_of[party->opponent], job.host_of[rank], host_answers);
}
