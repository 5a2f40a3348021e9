#include "launcher/agent/status_collector.h"

#include "bootstrap/agent_contact.h"
#include "commands/common/status_reader.h"
#include "launcher/agent/ranks.h"
#include "launcher/tree/route.h"

#include <stdlib.h>

/* For one pass over the ranks, after which the rest stay unknown. The agent does nothing else
 * meanwhile, and on a swamped host it would otherwise sit on the signal that ends the job. */
enum { PASS_LIMIT = 700 * MILLISECOND };

struct subject {
    struct status_reader onlooker;
    bool is_watched;
    enum rank_state state; /* if it is not */
};

static struct subject *subjects; /* as `ranks`; NULL between censuses */
static census_number number;
static int64_t deadline;

static void take_up(const struct rank *rank, struct subject *subject)
{
    if (!rank->link.open) {
        bool is_early = rank->process > 0 && rank->phase == PHASE_OUTSIDE;
        subject->state = is_early ? RANK_NOT_STARTED : RANK_ENDED;
        return;
    }
    enum status_reader_start start = status_reader_start(&subject->onlooker, rank->program);
    subject->is_watched = start == ONLOOKER_READY;
    subject->state = start == ONLOOKER_NO_BEACON ? RANK_STARTING : RANK_UNKNOWN;
}

static void send_sightings(void)
{
    struct subject *all = subjects;
    subjects = NULL;
    int64_t end = clock_now() + PASS_LIMIT;
    for (int i = 0; i < ranks.count; i++) {
        struct {
            census_number number;
            struct sighting sighting;
        } body = {number, {.where.state = all[i].state}};
        if (all[i].is_watched && clock_now() < end)
            status_reader_conclude(&all[i].onlooker, &body.sighting);
        route_send(MESSAGE_SIGHTING, ranks.items[i].number, PARTY_LAUNCHER, &body, sizeof body);
    }
    free(all);
}

static void glance(struct event_timer *timer)
{
    if (clock_now() >= deadline) {
        send_sightings();
        return;
    }
    for (int i = 0; i < ranks.count && clock_now() < deadline; i++)
        if (subjects[i].is_watched)
            status_reader_glance(&subjects[i].onlooker);
    event_timer_start(&main_loop, timer, GLANCE_PERIOD);
}

void lookout_start(int32_t census)
{
    static struct event_timer timer = {.expired = glance};
    event_timer_stop(&main_loop, &timer);
    free(subjects);
    subjects = allocate(ranks.count + 1, sizeof *subjects);
    number = census;
    int64_t end = clock_now() + PASS_LIMIT;
    for (int i = 0; i < ranks.count && clock_now() < end; i++)
        take_up(&ranks.items[i], &subjects[i]);
    deadline = clock_now() + (census == LAST_CENSUS ? 0 : CENSUS_SPAN);
    glance(&timer);
}
