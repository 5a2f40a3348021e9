#include "launcher/frontend/failure_detector.h"

#include "launcher/agent/rank_server.h"
#include "launcher/agent/ranks.h"
#include "launcher/common/job.h"
#include "launcher/common/process.h"
#include "launcher/frontend/deadlock_notices.h"
#include "launcher/frontend/frontend.h"
#include "launcher/frontend/partition_arbitration.h"
#include "launcher/tree/route.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* Deaths are told after a moment. So many make one message, and the survivors can first finish a
 * collective to which the dead rank had given its part. */
enum { NEWS_DELAY = 25 * MILLISECOND };

struct host_range {
    int32_t first, end;
};

static void announce(struct event_timer *timer);

static bool *departed;            /* by rank */
static struct buffer unannounced; /* of struct departure */
static struct event_timer news_timer = {.expired = announce};
static bool eventful; /* until then, nobody needs to know of an orderly exit */
static int deaths, first_status;

static struct buffer history; /* of struct departure, in every agent */

static bool *has_departed(int rank)
{
    if (!departed)
        departed = allocate(job.options.size, sizeof *departed);
    return &departed[rank];
}

/* The barrier opens only after the news, so that ranks which are starting know of the dead. */
static void announce(struct event_timer *timer)
{
    event_timer_stop(&main_loop, timer);
    struct buffer news = unannounced;
    unannounced = (struct buffer){0};
    route_send(MESSAGE_DEPARTURES, PARTY_LAUNCHER, PARTY_AGENTS, news.memory, news.size);
    const struct departure *departures = (const struct departure *)news.memory;
    for (size_t i = 0; i < news.size / sizeof *departures; i++)
        if (departures[i].died)
            launcher_excuse(departures[i].rank);
    buffer_clear(&news);
}

static void plan_announcement(void)
{
    if (eventful && unannounced.size > 0 && !event_timer_is_running(&news_timer))
        event_timer_start(&main_loop, &news_timer, NEWS_DELAY);
}

static void depart(int rank, int status_of_death, bool host_answers)
{
    if (*has_departed(rank))
        return;
    *has_departed(rank) = true;
    disputes_note_ending(rank, host_answers);
    notices_note_exit(rank);
    if (status_of_death && deaths++ == 0)
        first_status = status_of_death;
    eventful |= deaths > 0;
    buffer_append(&unannounced, &(struct departure){rank, status_of_death != 0},
                  sizeof(struct departure));
    plan_announcement();
}

bool losses_note_ending(int rank, struct ending how)
{
    if (!job.options.fault_tolerant)
        return false;
    int status = process_exit_status(how.wait_status);
    bool died = WIFSIGNALED(how.wait_status) || how.phase == PHASE_ACTIVE ||
                (status != 0 && how.phase == PHASE_OUTSIDE);
    if (died)
        report("rank %d on %s %s%s; the job goes on without it", rank, job_host_name_of(rank),
               status ? process_describe(how.wait_status) : "ended",
               how.phase == PHASE_ACTIVE ? " before MPI_Finalize" : "");
    depart(rank, died ? MAX(status, EXIT_FAILURE) : 0, true);
    return died;
}

int losses_exit_status(void)
{
    return deaths == job.options.size ? first_status : 0;
}

static bool take_accusation(const struct message *message)
{
    int32_t rank;
    if (message->from < 0 || !message_read(message, &rank, sizeof rank) || rank < 0 ||
        rank >= job.options.size)
        return false;
    eventful = true;
    plan_announcement();
    disputes_add(message->from, rank);
    return true;
}

static bool take_lost_hosts(const struct message *message)
{
    struct host_range lost;
    if (message->size < sizeof lost)
        return false;
    memcpy(&lost, message->body, sizeof lost);
    if (lost.first < 1 || lost.end <= lost.first || lost.end > job.hosts.count)
        return false;
    report("%.*s", (int)(message->size - sizeof lost), message->body + sizeof lost);
    for (int rank = 0; rank < job.options.size; rank++) {
        if (job.host_of[rank] < lost.first || job.host_of[rank] >= lost.end || *has_departed(rank))
            continue;
        report("rank %d on %s is lost with %s; the job goes on without it", rank,
               job_host_name_of(rank), job.hosts.items[lost.first]);
        depart(rank, EXIT_FAILURE, false);
    }
    return true;
}

bool losses_receive(const struct message *message)
{
    return job.options.fault_tolerant &&
           (message->type == MESSAGE_UNREACHABLE ? take_accusation : take_lost_hosts)(message);
}

void losses_report_hosts(int host, int hosts_end, const char *reason)
{
    struct buffer body = {0};
    buffer_append(&body, &(struct host_range){host, hosts_end}, sizeof(struct host_range));
    buffer_append(&body, reason, strlen(reason));
    route_send(MESSAGE_HOSTS_LOST, PARTY_LAUNCHER, PARTY_LAUNCHER, body.memory, body.size);
    buffer_clear(&body);
}

void losses_spread(const struct message *message)
{
    buffer_append(&history, message->body, message->size);
    service_broadcast(message);
}

void losses_recount(struct link *link)
{
    if (history.size > 0)
        link_send(link, &(struct message){MESSAGE_DEPARTURES, PARTY_LAUNCHER, PARTY_AGENTS,
                                          history.memory, history.size});
}

bool losses_expel(const struct message *message)
{
    int32_t opponent;
    const struct rank *rank = ranks_find(message->to);
    if (!rank || !message_read(message, &opponent, sizeof opponent))
        return false;
    if (rank->process > 0 && rank->phase == PHASE_ACTIVE) {
        report("rank %d has no contact with rank %d on %s, which is therefore killed; check the "
               "network between them",
               opponent, rank->number, job_host_name_of(rank->number));
        rank_signal(rank, SIGKILL);
    }
    return true;
}
