#include "io/aggregate.h"

#include "base/counter.h"
#include "coll/coll.h"
#include "op/op.h"
#include "progress/global_lock.h"

enum { LONG_RUN = 64 * KIB }; /* from here on, a system call for each run is as good */

/* Ends a step with a collective, after which `step` is taken. */
#define THEN(step, self, collective, ...)                                                          \
    ((self)->next = (step),                                                                        \
     (self)->blocking ? weft_##collective(__VA_ARGS__, (self)->rounds.comm)                        \
                      : weft_i##collective(__VA_ARGS__, (self)->rounds.comm, &(self)->pending))

static int combine(aggregation_step *step, struct aggregation *self, void *values, int count,
                   uint32_t type, uint32_t op)
{
    return THEN(step, self, allreduce, WEFT_IN_PLACE, values, count, datatype_predefined(type),
                op_predefined(op));
}

static int exchange(aggregation_step *step, struct aggregation *self, const struct parcels *from,
                    const struct parcels *to)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    return THEN(step, self, alltoallv, from->bytes.data, from->sizes, from->starts, byte,
                to->bytes.data, to->sizes, to->starts, byte);
}

/* Sharing an error, as file_agree does. */

static int fail_together(struct aggregation *self)
{
    self->rounds.done = 0;
    return self->own_error ? self->own_error : file_fail_by_news(&self->news, self->first_to_fail);
}

static int hear_of_failure(struct aggregation *self)
{
    if (self->first_to_fail == self->rounds.comm->size)
        return self->if_all_well(self);
    self->news = file_news_of(self->own_error);
    return THEN(fail_together, self, bcast, &self->news, sizeof self->news,
                datatype_predefined(WEFT_BYTE), self->first_to_fail);
}

static int agree(aggregation_step *if_all_well, struct aggregation *self)
{
    const struct comm *comm = self->rounds.comm;
    self->if_all_well = if_all_well;
    self->first_to_fail = self->own_error ? comm->rank : comm->size;
    return combine(hear_of_failure, self, &self->first_to_fail, 1, WEFT_INT, WEFT_MIN);
}

/* One round, from its last step to its first. */

static aggregation_step begin_round;

static int end_round(struct aggregation *self)
{
    rounds_advance(&self->rounds);
    counters.io_rounds++;
    return begin_round(self);
}

static int write_window(struct aggregation *self)
{
    self->own_error = rounds_serve_window(&self->rounds);
    return end_round(self);
}

static int collect_data(struct aggregation *self)
{
    return exchange(write_window, self, &self->rounds.data, &self->rounds.others_data);
}

static int hand_out_data(struct aggregation *self)
{
    return exchange(end_round, self, &self->rounds.others_data, &self->rounds.data);
}

static int read_window(struct aggregation *self)
{
    self->own_error = rounds_serve_window(&self->rounds);
    return agree(hand_out_data, self);
}

static int describe_shares(struct aggregation *self)
{
    struct rounds *rounds = &self->rounds;
    return exchange(rounds->access.writes ? collect_data : read_window, self, &rounds->descriptions,
                    &rounds->others_descriptions);
}

static int make_room(struct aggregation *self)
{
    if (!self->own_error)
        self->own_error = rounds_make_room(&self->rounds);
    return agree(describe_shares, self);
}

static int announce_shares(struct aggregation *self)
{
    struct rounds *rounds = &self->rounds;
    if (self->offset < 0)
        return agree(begin_round, self);
    if (self->offset == INT64_MAX) {
        self->next = NULL;
        return 0;
    }
    /* Windows are aligned, so that no two aggregators meet in a block of the file system. */
    int64_t window_size = rounds->access.file->hints.window_size;
    self->own_error = rounds_cut_shares(rounds, self->offset - self->offset % window_size);
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    return THEN(make_room, self, alltoall, rounds->announced, sizeof *rounds->announced, byte,
                rounds->heard, sizeof *rounds->heard, byte);
}

/* Finds the first offset that any rank has still to access, or -1 if one has failed. */
static int begin_round(struct aggregation *self)
{
    self->offset = self->own_error ? -1 : rounds_next_offset(&self->rounds);
    return combine(announce_shares, self, &self->offset, 1, WEFT_INT64_T, WEFT_MIN);
}

/* The survey, from its last step to its first. */

static bool two_phases_pay(const struct aggregation *self)
{
    const double *sums = self->sums;
    double whole = (double)(self->maxima[MAX_HIGH] + self->maxima[MAX_NEGATED_LOW]);
    bool interleaved = sums[SUM_SPANS] > whole, fine = sums[SUM_SIZE] < sums[SUM_RUNS] * LONG_RUN;
    bool dense = whole < sums[SUM_RUNS] * LONG_RUN * self->rounds.comm->size;
    /* Ranks that take the same bytes would make an aggregator hold its window many times over. */
    bool distinct = sums[SUM_SIZE] <= 2 * whole;
    return !self->maxima[MAX_DISORDER] && interleaved && fine && dense && distinct;
}

static int decide(struct aggregation *self)
{
    if (two_phases_pay(self)) {
        self->own_error = rounds_open(&self->rounds);
        return begin_round(self);
    }
    self->next = NULL;
    global_unlock();
    int error = disk_access(&self->rounds.access, &self->rounds.done);
    global_lock();
    return error;
}

static int survey_sums(struct aggregation *self)
{
    return combine(decide, self, self->sums, SURVEY_SUMS, WEFT_DOUBLE, WEFT_SUM);
}

static int survey_maxima(struct aggregation *self)
{
    const struct access *access = &self->rounds.access;
    const struct view *view = &access->file->view;
    int64_t *maxima = self->maxima;
    maxima[MAX_NEGATED_LOW] = -INT64_MAX;
    maxima[MAX_DISORDER] = !view_ascends(view, access->position, access->size);
    if (access->size > 0) {
        maxima[MAX_NEGATED_LOW] = -view_offset(view, access->position);
        maxima[MAX_HIGH] = view_offset(view, access->position + access->size - 1) + 1;
        self->sums[SUM_SIZE] = (double)access->size;
        self->sums[SUM_RUNS] = (double)view_runs(view, access->size);
        self->sums[SUM_SPANS] = (double)(maxima[MAX_HIGH] + maxima[MAX_NEGATED_LOW]);
    }
    return combine(survey_sums, self, maxima, SURVEY_MAXIMA, WEFT_INT64_T, WEFT_MAX);
}

bool aggregation_is_possible(const struct file *file)
{
    return file->comm->size > 1 && !file->atomic && file->hints.aggregate;
}

void aggregation_begin(struct aggregation *aggregation, const struct access *access, bool blocking)
{
    *aggregation = (struct aggregation){.rounds = {.access = *access, .comm = access->file->comm},
                                        .next = survey_maxima,
                                        .blocking = blocking};
}

int64_t aggregation_end(struct aggregation *aggregation)
{
    rounds_close(&aggregation->rounds);
    return aggregation->rounds.done;
}

int aggregate(const struct access *access, int64_t *done)
{
    struct aggregation aggregation;
    aggregation_begin(&aggregation, access, true);
    int error = 0;
    while (aggregation.next && !error)
        error = aggregation.next(&aggregation);
    *done = aggregation_end(&aggregation);
    return error;
}
