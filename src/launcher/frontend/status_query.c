#include "launcher/frontend/status_query.h"

#include "bootstrap/agent_contact.h"
#include "commands/common/status_reader.h"
#include "launcher/agent/status_collector.h"
#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_VIEWERS = 8, PATIENCE = 2 * SECOND /* with agents that do not answer */ };

/* A connection from `weft top`, which closes it when it has its answer. */
static struct viewer {
    struct link link;
    bool is_served;
} viewers[MOST_VIEWERS];

static struct sighting *sightings; /* by rank; NULL between censuses */
static int32_t number;
static int missing;

static bool any_has_used_mpi(void)
{
    for (int rank = 0; rank < job.options.size; rank++) {
        enum rank_state state = sightings[rank].where.state;
        if (state != RANK_NOT_STARTED && state != RANK_ENDED && state != RANK_UNKNOWN)
            return true;
    }
    return false;
}

static void tell_user(void)
{
    char *text = NULL;
    size_t size;
    FILE *stream = any_has_used_mpi() ? open_memstream(&text, &size) : NULL;
    if (!stream)
        return;
    fputs("weft: mpiexec: at that moment:\n", stream);
    rank_status_print(stream, &sightings->where, sizeof *sightings, job.options.size);
    if (fclose(stream) == 0)
        route_send(MESSAGE_STDERR, PARTY_LAUNCHER, PARTY_LAUNCHER, text, size);
    free(text);
}

static void tell_viewers(void)
{
    struct buffer body = {0};
    buffer_append(&body, &(struct census_head){STATUS_PAGE_VERSION, job.options.size},
                  sizeof(struct census_head));
    buffer_append(&body, sightings, job.options.size * sizeof *sightings);
    for (struct viewer *viewer = viewers; viewer < viewers + MOST_VIEWERS; viewer++) {
        if (!viewer->is_served)
            link_send(&viewer->link, &(struct message){.type = MESSAGE_SIGHTING,
                                                       .body = body.memory,
                                                       .size = body.size});
        viewer->is_served = true;
    }
    buffer_clear(&body);
}

static void conclude(struct event_timer *timer)
{
    event_timer_stop(&main_loop, timer);
    for (int rank = 0; rank < job.options.size; rank++) {
        sightings[rank].where.rank = rank;
        snprintf(sightings[rank].host, sizeof sightings->host, "%s", job_host_name_of(rank));
    }
    if (number == LAST_CENSUS)
        tell_user();
    tell_viewers();
    free(sightings);
    sightings = NULL;
}

static struct event_timer conclusion = {.expired = conclude};

static void begin(int32_t census)
{
    free(sightings);
    sightings = allocate(job.options.size, sizeof *sightings);
    number = census;
    missing = job.options.size;
    event_timer_start(&main_loop, &conclusion, PATIENCE);
    route_to_agents(MESSAGE_CENSUS, number);
}

bool census_receive(const struct message *message)
{
    census_number answered;
    if (message->size != sizeof answered + sizeof *sightings)
        return false;
    memcpy(&answered, message->body, sizeof answered);
    if (!sightings || answered != number)
        return true;
    memcpy(&sightings[message->from], message->body + sizeof answered, sizeof *sightings);
    rank_status_make_plain(&sightings[message->from].where);
    /* Not at once: the reason comes first, and so does the signal, as source lines take time. */
    if (--missing == 0)
        event_timer_start(&main_loop, &conclusion, 0);
    return true;
}

void census_take_last(void)
{
    if (number != LAST_CENSUS)
        begin(LAST_CENSUS);
}

void census_close(void)
{
    if (sightings)
        conclude(&conclusion);
}

static bool viewer_spoke(struct link *link, const struct message *message)
{
    (void)link, (void)message;
    return false;
}

static void viewer_left(struct link *link)
{
    (void)link;
}

static void accept_viewer(struct event_watch *watch)
{
    int descriptor = accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0)
        return;
    struct viewer *viewer = viewers;
    while (viewer < viewers + MOST_VIEWERS && viewer->link.open)
        viewer++;
    if (viewer == viewers + MOST_VIEWERS || number == LAST_CENSUS ||
        socket_peer_credentials(descriptor).uid != geteuid()) {
        close(descriptor);
        return;
    }
    *viewer = (struct viewer){.link = {.received = viewer_spoke, .lost = viewer_left}};
    link_open(&viewer->link, descriptor, descriptor);
    if (!sightings)
        begin(number % INT32_MAX + 1);
}

/* The name may be taken by a launcher in another pid namespace. The job runs all the same. */
void census_open(void)
{
    static struct event_watch listener = {.ready = accept_viewer};
    listener.descriptor = abstract_socket_bind(SOCKET_TOP, getpid(), SOCK_NONBLOCK);
    if (listener.descriptor >= 0 && listen(listener.descriptor, MOST_VIEWERS) == 0)
        watch_for(&listener, EPOLLIN);
}
