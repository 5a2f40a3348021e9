#include "io/two_phase.h"

#include "base/counter.h"
#include "base/parameter.h"
#include "coll/coll.h"
#include "op/op.h"
#include "progress/global_lock.h"

/* From this length on, a system call for each run is as good as two phases. */
static int64_t long_run(const struct file *file)
{
    return file->local ? 4 * KIB : 64 * KIB;
}

/* Ends a step with a collective, after which `step` is taken. */
#define THEN(step, self, collective, ...)                                                          \
    ((self)->next = (step),                                                                        \
     (self)->blocking                                                                              \
         ? weft_##collective(__VA_ARGS__, (self)->round.plan.comm)                                 \
         : weft_i##collective(__VA_ARGS__, (self)->round.plan.comm, &(self)->pending))

static int combine(two_phase_step *step, struct two_phase *self, void *values, int count,
                   uint32_t type, uint32_t op)
{
    return THEN(step, self, allreduce, WEFT_IN_PLACE, values, count, datatype_predefined(type),
                op_predefined(op));
}

/* Ends a step with work on `size` bytes that needs no lock, whose result `step` finds in the job.
 * A task may not wait for a device, so it leaves any work on a device's buffer to the thread. */
static int work_then(two_phase_step *step, struct two_phase *self, int (*work)(struct io_job *),
                     int64_t size)
{
    const struct io_access *access = &self->round.plan.access;
    self->job = (struct io_job){.run = work};
    if (size == 0)
        return step(self);
    bool on_device = is_on_device(access->buffer);
    if (!self->blocking && (on_device || io_worker_suits(access->file, size))) {
        self->job.error = io_worker_start(access->file);
        if (!self->job.error) {
            self->next = step;
            io_worker_submit(access->file, &self->job);
            return 0;
        }
        if (on_device)
            return step(self);
    }
    global_unlock();
    self->job.error = work(&self->job);
    global_lock();
    return step(self);
}

static struct io_round *round_of(struct io_job *job)
{
    return &CONTAINER_OF(job, struct two_phase, job)->round;
}

/* Sharing an error, as file_agree does. */

static int fail_on_all_ranks(struct two_phase *self)
{
    self->round.done = 0;
    return self->round.error ? self->round.error
                             : file_error_unpack(&self->error_info, self->first_to_fail);
}

static int broadcast_any_error(struct two_phase *self)
{
    if (self->first_to_fail == self->round.plan.comm->size)
        return self->on_success(self);
    self->error_info = file_error_pack(self->round.error);
    return THEN(fail_on_all_ranks, self, bcast, &self->error_info, sizeof self->error_info,
                datatype_predefined(WEFT_BYTE), self->first_to_fail);
}

static int agree(two_phase_step *on_success, struct two_phase *self)
{
    const struct comm *comm = self->round.plan.comm;
    self->on_success = on_success;
    self->first_to_fail = self->round.error ? comm->rank : comm->size;
    return combine(broadcast_any_error, self, &self->first_to_fail, 1, WEFT_INT, WEFT_MIN);
}

/* The rounds. */

static two_phase_step begin_round;

static int finish(struct two_phase *self)
{
    self->next = NULL;
    return 0;
}

static int work_on_round(struct io_job *job)
{
    return io_round_work(round_of(job));
}

static int end_round(struct two_phase *self)
{
    KEEP_FIRST(self->round.error, self->job.error);
    io_round_end(&self->round);
    counters.io_rounds++;
    return begin_round(self);
}

static int end_exchange(struct two_phase *self)
{
    TRY(io_round_end_exchange(&self->round));
    return work_then(end_round, self, work_on_round, io_round_work_size(&self->round));
}

static bool messages_have_ended(void *round)
{
    return ((struct io_round *)round)->unfinished == 0;
}

static int exchange(struct two_phase *self)
{
    KEEP_FIRST(self->round.error, self->job.error);
    io_round_exchange(&self->round);
    self->next = end_exchange;
    if (self->blocking)
        progress_wait(messages_have_ended, NULL, &self->round);
    return 0;
}

static int begin_round(struct two_phase *self)
{
    if (!io_round_begin(&self->round))
        return agree(finish, self);
    return work_then(exchange, self, work_on_round, io_round_work_size(&self->round));
}

/* Planning, from its last step to its first. */

static int decode_requests(struct two_phase *self)
{
    self->round.error = io_plan_decode(&self->round.plan);
    if (!self->round.error)
        self->round.error = io_round_open(&self->round);
    return agree(begin_round, self);
}

static int exchange_requests(struct two_phase *self)
{
    const struct alltoallv_buffer *from = &self->round.plan.descriptions;
    const struct alltoallv_buffer *to = &self->round.plan.others_descriptions;
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    return THEN(decode_requests, self, alltoallv, from->bytes.data, from->sizes, from->starts, byte,
                to->bytes.data, to->sizes, to->starts, byte);
}

static int allocate_requests(struct two_phase *self)
{
    self->round.error = io_plan_allocate(&self->round.plan);
    return agree(exchange_requests, self);
}

static int exchange_sizes(struct two_phase *self)
{
    struct io_plan *plan = &self->round.plan;
    struct datatype *type = datatype_predefined(WEFT_INT64_T);
    return THEN(allocate_requests, self, alltoall, plan->descriptions.sizes, 1, type,
                plan->others_descriptions.sizes, 1, type);
}

/* The analysis of the access pattern, from its last step to its first. */

static bool two_phases_are_faster(const struct two_phase *self)
{
    const double *sums = self->sums;
    double whole = (double)(self->maxima[MAX_HIGH] + self->maxima[MAX_NEGATED_LOW]);
    double if_runs_were_long = sums[SUM_RUNS] * (double)self->maxima[MAX_LONG_RUN];
    bool interleaved = sums[SUM_SPANS] > whole, fine = sums[SUM_SIZE] < if_runs_were_long;
    bool dense = whole < if_runs_were_long * self->round.plan.comm->size;
    /* Aggregators would store the same short runs through a mapping as the ranks can themselves. */
    if (!self->maxima[MAX_UNMAPPED])
        dense = whole <= 2 * sums[SUM_SIZE];
    /* Ranks that access the same bytes would make an aggregator hold its domain many times over. */
    bool distinct = sums[SUM_SIZE] <= 2 * whole;
    return !self->maxima[MAX_UNORDERED] && interleaved && fine && dense && distinct;
}

static int work_on_access(struct io_job *job)
{
    struct io_round *round = round_of(job);
    return disk_access(&round->plan.access, &round->done);
}

static int end_access(struct two_phase *self)
{
    self->next = NULL;
    return self->job.error;
}

static int access_independently(struct two_phase *self)
{
    return work_then(end_access, self, work_on_access, self->round.plan.access.size);
}

static int decide(struct two_phase *self)
{
    if (!two_phases_are_faster(self))
        return access_independently(self);
    self->round.error = io_plan_open(&self->round.plan, -self->maxima[MAX_NEGATED_LOW]);
    return agree(exchange_sizes, self);
}

static int reduce_pattern_sums(struct two_phase *self)
{
    return combine(decide, self, self->sums, PATTERN_SUMS, WEFT_DOUBLE, WEFT_SUM);
}

static int reduce_pattern_maxima(struct two_phase *self)
{
    const struct io_access *access = &self->round.plan.access;
    const struct file_view *view = &access->file->view;
    int64_t *maxima = self->maxima;
    maxima[MAX_NEGATED_LOW] = -INT64_MAX;
    maxima[MAX_LONG_RUN] = long_run(access->file); /* hosts may see different file systems */
    maxima[MAX_UNMAPPED] = !access->file->mapping.usable;
    maxima[MAX_UNORDERED] = !view_ascends(view, access->position, access->size);
    if (access->size > 0) {
        maxima[MAX_NEGATED_LOW] = -view_offset(view, access->position);
        maxima[MAX_HIGH] = view_offset(view, access->position + access->size - 1) + 1;
        self->sums[SUM_SIZE] = (double)access->size;
        self->sums[SUM_RUNS] = (double)view_runs(view, access->size);
        self->sums[SUM_SPANS] = (double)(maxima[MAX_HIGH] + maxima[MAX_NEGATED_LOW]);
    }
    return combine(reduce_pattern_sums, self, maxima, PATTERN_MAXIMA, WEFT_INT64_T, WEFT_MAX);
}

bool two_phase_wants_analysis(const struct file *file, const struct file_view *view)
{
    const struct datatype *layout = view->layout;
    return parameters.check || (!layout->contiguous && layout->size > 0 &&
                                layout->size / layout->runs < long_run(file));
}

bool two_phase_is_allowed(const struct file *file)
{
    return file->comm->size > 1 && !file->atomic && file->hints.aggregate;
}

bool two_phase_is_possible(const struct file *file)
{
    return file->analyses_patterns && two_phase_is_allowed(file);
}

/* For a nonblocking call; see io/access_order.h. */
static int wait_for_all_to_come(struct two_phase *self)
{
    const struct io_access *access = &self->round.plan.access;
    access->file->order.follows_nonblocking = !access->writes;
    self->next = access_independently;
    return weft_ibarrier(self->round.plan.comm, &self->pending);
}

void two_phase_begin(struct two_phase *two_phase, const struct io_access *access, bool blocking)
{
    two_phase_step *first = two_phase_is_possible(access->file)  ? reduce_pattern_maxima
                            : access_order_applies(access->file) ? wait_for_all_to_come
                                                                 : access_independently;
    *two_phase = (struct two_phase){.round.plan = {.access = *access, .comm = access->file->comm},
                                    .next = first,
                                    .blocking = blocking};
}

void two_phase_begin_alone(struct two_phase *two_phase, const struct io_access *access)
{
    two_phase_begin(two_phase, access, false);
    two_phase->next = access_independently;
}

int64_t two_phase_end(struct two_phase *two_phase)
{
    io_round_close(&two_phase->round);
    return two_phase->round.done;
}

int two_phase_access(const struct io_access *access, int64_t *done)
{
    struct two_phase two_phase;
    two_phase_begin(&two_phase, access, true);
    int error = 0;
    while (two_phase.next && !error)
        error = two_phase.next(&two_phase);
    *done = two_phase_end(&two_phase);
    return error;
}
