/* MPI_Put, MPI_Get and the accumulate calls. Each is checked, and then done with loads and stores
 * or sent to its target. */
#include "rma/calls.h"
#include "rma/device_access.h"
#include "rma/direct_access.h"
#include "rma/lock.h"
#include "rma/remote_access.h"

#include <inttypes.h>

/* The arguments of a call. A buffer that it does not have has no type. */
struct rma_call {
    struct rma_buffer source, result;
    int64_t source_count, result_count;
    int rank;
    int64_t displacement, count;
    struct datatype *type;
    const struct op *op; /* NULL for a put or a get */
    const void *comparand;
};

static COLD int refuse_sizes(const char *from, int64_t size, const char *to, int64_t room)
{
    return fail(WEFT_ERR_TRUNCATE,
                "the %s buffer has %" PRId64 " bytes and the %s buffer %" PRId64
                "; give both the same type signature",
                from, size, to, room);
}

/* As with a message, the buffer that takes the data may be the larger. */
static ALWAYS_INLINE int measure(const struct rma_call *call, int64_t *size)
{
    int64_t target, room;
    TRY(datatype_packed_size(call->type, call->count, &target));
    *size = target;
    if (call->source.type) {
        TRY(datatype_packed_size(call->source.type, call->source_count, size));
        if (UNLIKELY(*size > target || (call->result.type && *size < target)))
            return error_nonzero(refuse_sizes("origin", *size, "target", target));
    }
    if (call->result.type) {
        TRY(datatype_packed_size(call->result.type, call->result_count, &room));
        if (UNLIKELY(target > room))
            return error_nonzero(refuse_sizes("target", target, "receiving", room));
    }
    return 0;
}

static COLD int check_same_basic_type(const struct datatype *source, const struct datatype *target)
{
    const struct datatype *a = source->basic, *b = target->basic;
    if (a && b && a->size == b->size && (a->family == FAMILY_REAL) == (b->family == FAMILY_REAL))
        return 0;
    return fail(WEFT_ERR_TYPE,
                "the origin's data is %s and the target's %s; accumulate one basic type",
                datatype_label(a ? a : source), datatype_label(b ? b : target));
}

static COLD int refuse_range(const struct rma_peer *target, int64_t displacement, int64_t count,
                             const struct datatype *type)
{
    return fail(displacement < 0 ? WEFT_ERR_DISP : WEFT_ERR_RMA_RANGE,
                "%" PRId64 " x %s at displacement %" PRId64 " (in units of %" PRId64
                " bytes) is outside the %" PRId64 " bytes that rank %d has in the window; check "
                "target_disp and target_count",
                count, datatype_label(type), displacement, target->unit, target->size,
                target->rank);
}

/* Only its owner knows what is attached to a dynamic window. */
static ALWAYS_INLINE int locate(const struct window *window, const struct rma_call *call,
                                struct rma_access *access)
{
    const struct rma_peer *target = access->target;
    const struct datatype *type = call->type;
    if (UNLIKELY(window->flavor == WEFT_WIN_FLAVOR_DYNAMIC)) {
        access->offset = call->displacement;
        if (!target->reachable || window_exposes(window, access->offset, type, access->size))
            return 0;
        return error_nonzero(rma_refuse_unattached(target));
    }
    int64_t offset;
    if (LIKELY(!__builtin_mul_overflow(call->displacement, target->unit, &offset))) {
        access->offset = offset;
        if (LIKELY(type->contiguous && type->true_lower_bound == 0)
                ? offset >= 0 && call->count * type->size <= target->size - offset
                : rma_range_fits(target->size, offset, type, call->count))
            return 0;
    }
    return error_nonzero(refuse_range(target, call->displacement, call->count, type));
}

static NOINLINE int enter_epoch(struct window *window, struct rma_peer *target)
{
    if (window->locked_all && target->epoch == EPOCH_NONE)
        window_join_lock_all(window, target);
    if (target->out.awaited == AWAITS_LOCK)
        return 0;
    if (target->epoch != EPOCH_NONE)
        return rma_lock_wait(window, target);
    return fail(WEFT_ERR_RMA_SYNC,
                "no epoch gives access to rank %d; open one with MPI_Win_fence, MPI_Win_start, "
                "MPI_Win_lock or MPI_Win_lock_all",
                target->rank);
}

/* Leaves the access's size at 0 if there is nothing to do. */
static ALWAYS_INLINE int prepare(struct window *window, const struct rma_call *call,
                                 struct rma_access *access)
{
    *access = (struct rma_access){.type = call->type,
                                  .source = call->source,
                                  .result = call->result,
                                  .op = call->op            ? call->op->object.index
                                        : call->source.type ? WEFT_REPLACE
                                                            : WEFT_NO_OP,
                                  .atomic = call->op != NULL,
                                  .comparand = call->comparand};
    if (call->op)
        TRY(op_check_one_sided(call->op, call->type));
    if (UNLIKELY(call->rank == WEFT_PROC_NULL))
        return 0;
    struct rma_peer *target;
    TRY(window_find_peer(window, call->rank, &target));
    if (target->epoch < EPOCH_STARTED && UNLIKELY(!window->fenced))
        TRY(enter_epoch(window, target));
    int64_t size;
    TRY(measure(call, &size));
    if (UNLIKELY(size == 0 || (access->op == WEFT_NO_OP && !call->result.type)))
        return 0;
    if (call->op && call->source.type && UNLIKELY(call->source.type->basic != call->type->basic) &&
        access->op != WEFT_REPLACE)
        TRY(check_same_basic_type(call->source.type, call->type));
    access->target = target;
    access->size = size;
    return locate(window, call, access);
}

/* The request, if there is one, completes unless this fails. */
static ALWAYS_INLINE int perform(struct window *window, const struct rma_call *call,
                                 struct request *request)
{
    struct rma_access access;
    TRY(prepare(window, call, &access));
    if (LIKELY(access.size > 0)) {
        if (!rma_is_direct(window, &access)) {
            struct rma_access copy = access; /* so that the original can stay in registers */
            return UNLIKELY(rma_involves_device(&copy)) ? rma_device_access(window, &copy, request)
                                                        : rma_remote_access(window, &copy, request);
        }
        direct_access(window, &access);
    }
    if (request)
        request_complete(request, window->control ? window->failure : 0);
    return 0;
}

static NOINLINE int perform_out_of_line(struct window *window, struct rma_call call,
                                        struct request *request)
{
    return perform(window, &call, request);
}

static void release_window(struct request *request)
{
    window_release(CONTAINER_OF(request->owner, struct window, object));
}

static int perform_with_request(struct window *window, struct rma_call call,
                                struct request **result)
{
    static const struct request_class class = {.release = release_window};
    struct request *request = request_create_in(&messaging_of(window->comm)->requests, &class,
                                                OBJECT_WINDOW, &window->object);
    if (!request)
        return fail_no_memory("a request");
    window->object.references++;
    int error = perform_out_of_line(window, call, request);
    if (error)
        request_destroy(request);
    else
        *result = request;
    return error;
}

/* These name the parameters that the calls below have in common. */
#define TARGET                                                                                     \
    .rank = target_rank, .displacement = target_disp, .count = target_count, .type = target_datatype
#define FROM_ORIGIN .source = {(void *)origin_addr, origin_datatype}, .source_count = origin_count
#define TO_ORIGIN .result = {origin_addr, origin_datatype}, .result_count = origin_count
#define TO_RESULT .result = {result_addr, result_datatype}, .result_count = result_count
#define ONE_ELEMENT                                                                                \
    .source_count = 1, .result = {result_addr, datatype}, .result_count = 1, .rank = target_rank,  \
    .displacement = target_disp, .count = 1, .type = datatype

int weft_put(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
             int target_rank, int64_t target_disp, int64_t target_count,
             struct datatype *target_datatype, struct window *win)
{
    return perform(win, &(struct rma_call){FROM_ORIGIN, TARGET}, NULL);
}

int weft_get(void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
             int target_rank, int64_t target_disp, int64_t target_count,
             struct datatype *target_datatype, struct window *win)
{
    return perform(win, &(struct rma_call){TO_ORIGIN, TARGET}, NULL);
}

int weft_accumulate(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
                    int target_rank, int64_t target_disp, int64_t target_count,
                    struct datatype *target_datatype, struct op *op, struct window *win)
{
    return perform(win, &(struct rma_call){FROM_ORIGIN, TARGET, .op = op}, NULL);
}

int weft_get_accumulate(const void *origin_addr, int64_t origin_count,
                        struct datatype *origin_datatype, void *result_addr, int64_t result_count,
                        struct datatype *result_datatype, int target_rank, int64_t target_disp,
                        int64_t target_count, struct datatype *target_datatype, struct op *op,
                        struct window *win)
{
    return perform_out_of_line(win, (struct rma_call){FROM_ORIGIN, TO_RESULT, TARGET, .op = op},
                               NULL);
}

int weft_rput(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
              int target_rank, int64_t target_disp, int64_t target_count,
              struct datatype *target_datatype, struct window *win, struct request **request)
{
    return perform_with_request(win, (struct rma_call){FROM_ORIGIN, TARGET}, request);
}

int weft_rget(void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
              int target_rank, int64_t target_disp, int64_t target_count,
              struct datatype *target_datatype, struct window *win, struct request **request)
{
    return perform_with_request(win, (struct rma_call){TO_ORIGIN, TARGET}, request);
}

int weft_raccumulate(const void *origin_addr, int64_t origin_count,
                     struct datatype *origin_datatype, int target_rank, int64_t target_disp,
                     int64_t target_count, struct datatype *target_datatype, struct op *op,
                     struct window *win, struct request **request)
{
    return perform_with_request(win, (struct rma_call){FROM_ORIGIN, TARGET, .op = op}, request);
}

int weft_rget_accumulate(const void *origin_addr, int64_t origin_count,
                         struct datatype *origin_datatype, void *result_addr, int64_t result_count,
                         struct datatype *result_datatype, int target_rank, int64_t target_disp,
                         int64_t target_count, struct datatype *target_datatype, struct op *op,
                         struct window *win, struct request **request)
{
    return perform_with_request(win, (struct rma_call){FROM_ORIGIN, TO_RESULT, TARGET, .op = op},
                                request);
}

int weft_fetch_and_op(const void *origin_addr, void *result_addr, struct datatype *datatype,
                      int target_rank, int64_t target_disp, struct op *op, struct window *win)
{
    if (UNLIKELY(!datatype->permanent))
        return fail(WEFT_ERR_TYPE, "the datatype is derived; use a predefined one, or call "
                                   "MPI_Get_accumulate");
    if (LIKELY(op->object.index == WEFT_SUM && datatype->family == FAMILY_INTEGER &&
               datatype->size == sizeof(uint64_t) &&
               !rma_may_be_on_device(origin_addr, result_addr, NULL) &&
               try_fetch_add(win, target_rank, target_disp, origin_addr, result_addr)))
        return 0;
    struct rma_buffer source = {(void *)origin_addr,
                                op->object.index == WEFT_NO_OP ? NULL : datatype};
    return perform_out_of_line(win, (struct rma_call){.source = source, ONE_ELEMENT, .op = op},
                               NULL);
}

static bool is_comparable(const struct datatype *type)
{
    return type->permanent && type->size <= COMPARAND_LIMIT &&
           (type->family == FAMILY_INTEGER || type->family == FAMILY_LOGICAL || type->size == 1);
}

int weft_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                          struct datatype *datatype, int target_rank, int64_t target_disp,
                          struct window *win)
{
    if (!is_comparable(datatype))
        return fail(WEFT_ERR_TYPE,
                    "%s cannot be compared and swapped; use a predefined integer, logical or byte "
                    "type",
                    datatype_label(datatype));
    return perform_out_of_line(win,
                               (struct rma_call){.source = {(void *)origin_addr, datatype},
                                                 ONE_ELEMENT,
                                                 .op = op_predefined(WEFT_REPLACE),
                                                 .comparand = compare_addr},
                               NULL);
}
