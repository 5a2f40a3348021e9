/* Runs the real plans of all ranks in one process. A send ends only when it matches its receive,
 * so a plan that needs buffering is caught as a deadlock. Each message takes one round. */
#pragma once

#include "check.h"
#include "coll/algorithms/algorithms.h"

/* A step, in little memory. */
struct simulated_step {
    int64_t bytes;
    int peer;
    unsigned kind : 4, met : 1;
};

struct simulated_rank {
    struct simulated_step *events;
    int event_count;
    int first, end, open; /* the events since the last wait, and how many still lack a partner */
    int round, latest_round;
    int64_t sent, received, messages_out, messages_in;
};

struct simulation {
    int size;
    const int *hosts; /* by rank */
    struct simulated_rank *ranks;
    int *ready, ready_count;
    int64_t *leaving; /* bytes, by host */
    /* Optional: carry out a local step, and a message. Steps are given by rank and number. */
    void (*run_local_step)(int rank, int step);
    void (*move)(int sender, int send_step, int receiver, int receive_step);
};

/* The most of any rank, or host. */
struct cost {
    int64_t rounds, messages, bytes, host_bytes;
};

static inline int simulated_host(const void *hosts, int rank)
{
    return ((const int *)hosts)[rank];
}

static inline struct simulation simulation_create(int size, const int *hosts)
{
    return (struct simulation){.size = size,
                               .hosts = hosts,
                               .ranks = check_allocate(size * sizeof(struct simulated_rank)),
                               .ready = check_allocate(size * sizeof(int)),
                               .leaving = check_allocate(size * sizeof(int64_t))};
}

static inline void simulation_add(struct simulation *simulation, int rank, const struct plan *plan)
{
    CHECK(!plan->failed && plan->open_transfers == 0);
    struct simulated_rank *self = &simulation->ranks[rank];
    self->event_count = plan->step_count;
    self->events = check_allocate(plan->step_count * sizeof *self->events);
    for (int index = 0; index < plan->step_count; index++) {
        const struct plan_step *step = plan_step_at(plan, index);
        struct simulated_step *event = &self->events[index];
        *event = (struct simulated_step){.kind = step->kind, .peer = step->peer};
        if (step->kind == STEP_SEND || step->kind == STEP_RECEIVE)
            event->bytes = span_bytes(step->kind == STEP_SEND ? step->from : step->to);
    }
    simulation->ready[simulation->ready_count++] = rank;
}

static inline void simulation_end_transfer(struct simulation *simulation, int rank, int step,
                                           int round)
{
    struct simulated_rank *self = &simulation->ranks[rank];
    self->events[step].met = true;
    self->latest_round = MAX(self->latest_round, round);
    if (--self->open == 0)
        simulation->ready[simulation->ready_count++] = rank;
}

static inline void simulation_match(struct simulation *simulation, int sender, int send_step,
                                    int receiver, int receive_step)
{
    struct simulated_rank *from = &simulation->ranks[sender], *to = &simulation->ranks[receiver];
    int64_t bytes = from->events[send_step].bytes;
    CHECK_EQUAL(bytes, to->events[receive_step].bytes);
    if (simulation->move)
        simulation->move(sender, send_step, receiver, receive_step);
    from->sent += bytes;
    to->received += bytes;
    from->messages_out++;
    to->messages_in++;
    if (simulation->hosts[sender] != simulation->hosts[receiver])
        simulation->leaving[simulation->hosts[sender]] += bytes;
    int round = MAX(from->round, to->round) + 1;
    simulation_end_transfer(simulation, sender, send_step, round);
    simulation_end_transfer(simulation, receiver, receive_step, round);
}

static inline void simulation_seek_partner(struct simulation *simulation, int rank, int step)
{
    const struct simulated_step *own = &simulation->ranks[rank].events[step];
    CHECK(own->peer >= 0 && own->peer < simulation->size && own->peer != rank);
    const struct simulated_rank *peer = &simulation->ranks[own->peer];
    bool sends = own->kind == STEP_SEND;
    for (int index = peer->first; index < peer->end; index++) {
        const struct simulated_step *other = &peer->events[index];
        if (other->peer != rank || other->met || other->kind != (sends ? STEP_RECEIVE : STEP_SEND))
            continue;
        if (sends)
            simulation_match(simulation, rank, step, own->peer, index);
        else
            simulation_match(simulation, own->peer, index, rank, step);
        return;
    }
}

/* Local steps come first, so one that disturbs an open transfer's data gives a wrong result. */
static inline void simulation_advance(struct simulation *simulation, int rank)
{
    struct simulated_rank *self = &simulation->ranks[rank];
    self->round = self->latest_round;
    for (self->first = self->end; self->end < self->event_count;) {
        enum plan_step_kind kind = self->events[self->end++].kind;
        if (kind == STEP_WAIT)
            break;
        if (kind == STEP_SEND || kind == STEP_RECEIVE)
            self->open++;
        else if (simulation->run_local_step)
            simulation->run_local_step(rank, self->end - 1);
    }
    for (int step = self->first; step < self->end; step++)
        if (self->events[step].kind == STEP_SEND || self->events[step].kind == STEP_RECEIVE)
            simulation_seek_partner(simulation, rank, step);
}

/* Runs the simulation to its end, and frees it. */
static inline struct cost simulation_finish(struct simulation *simulation)
{
    while (simulation->ready_count > 0)
        simulation_advance(simulation, simulation->ready[--simulation->ready_count]);
    struct cost cost = {0};
    for (int rank = 0; rank < simulation->size; rank++) {
        struct simulated_rank *self = &simulation->ranks[rank];
        if (self->open > 0 || self->end < self->event_count)
            CHECK_FAIL("rank %d of %d hangs before step %d", rank, simulation->size, self->end);
        cost.rounds = MAX(cost.rounds, self->latest_round);
        cost.messages = MAX(cost.messages, MAX(self->messages_out, self->messages_in));
        cost.bytes = MAX(cost.bytes, MAX(self->sent, self->received));
        cost.host_bytes = MAX(cost.host_bytes, simulation->leaving[rank]);
        free(self->events);
    }
    free(simulation->ranks);
    free(simulation->ready);
    free(simulation->leaving);
    return cost;
}
