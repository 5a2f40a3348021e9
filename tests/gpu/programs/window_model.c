/* Random one-sided calls with every buffer in any kind of memory, in every kind of epoch, give the
 * results of a model on the host. Each rank's window has two regions, which in a dynamic window may
 * be of different kinds. An origin has a zone to itself that lies half in each.
 * ranks: 1 3
 * with: 2 WEFT_RMA_BULK_THRESHOLD=256 */
#include "gpu.h"

#include <float.h>
#include <mpi.h>

enum { MOST_RANKS = 4, HALF_ZONE = 96 * 1024, WINDOWS = 12, EPOCHS = 5, STEPS = 10 };
enum flavor { CREATED, DYNAMIC, ALLOCATED };
enum epoch { FENCE, POST_START, LOCK_EACH, LOCK_ALL, EPOCH_KINDS };

struct pair {
    double value;
    int index;
};

static int rank, size;
static MPI_Win win;
static MPI_Datatype element;
static MPI_Aint extent;
static int half; /* elements of a zone in one region */
static struct gpu_buffer regions[2];
static MPI_Aint starts[MOST_RANKS][2];
static char model[MOST_RANKS][2 * HALF_ZONE];   /* this rank's zone, by target */
static bool is_used[MOST_RANKS][2 * HALF_ZONE]; /* by element, in this epoch */

/* `count` elements, of which every `stride`-th is data. */
struct operand {
    struct gpu_buffer buffer;
    char *expected;
    int count, stride;
    MPI_Datatype type;
};

struct step {
    int target, first, count, stride;
    MPI_Op op;
    struct operand source, result, comparand;
    MPI_Request request;
};

static void randomise(char *elements, int count)
{
    for (char *at = elements; at < elements + count * extent; at += extent) {
        uint64_t bits = random_next();
        if (element == MPI_DOUBLE)
            *(double *)at = (double)(bits >> 11) / 1e9;
        else if (element == MPI_LONG_DOUBLE)
            *(long double *)at = (long double)bits / 1e9L;
        else if (element == MPI_DOUBLE_INT)
            memcpy(at, &(struct pair){(double)(bits % 4), (int)(bits >> 40)}, 12);
        else
            memcpy(at, &bits, (size_t)extent);
    }
}

/* The padding of x86's long double may hold anything. */
static void clear_padding(char *elements, size_t bytes)
{
    for (size_t at = 0; element == MPI_LONG_DOUBLE && LDBL_MANT_DIG == 64 && at < bytes; at += 16)
        memset(elements + at + 10, 0, 6);
}

static void check_same(char *actual, char *expected, size_t bytes, const char *what)
{
    clear_padding(actual, bytes);
    clear_padding(expected, bytes);
    if (memcmp(actual, expected, bytes) == 0)
        return;
    size_t at = 0;
    while (actual[at] == expected[at])
        at++;
    CHECK_FAIL("rank %d: byte %zu of %zu in %s is wrong", rank, at, bytes, what);
}

static bool is_integer(void)
{
    return element == MPI_UINT64_T || element == MPI_UINT16_T;
}

static MPI_Op random_op(void)
{
    const MPI_Op ops[] = {MPI_REPLACE, MPI_NO_OP, MPI_SUM, MPI_SUM, MPI_MAX, MPI_PROD, MPI_BXOR};
    int64_t choice = random_below(is_integer() ? 7 : 5);
    return element != MPI_DOUBLE_INT || choice < 2 ? ops[choice]
           : choice == 2                           ? MPI_MINLOC
                                                   : MPI_MAXLOC;
}

static MPI_Datatype committed_vector(int count, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, element, &type);
    MPI_Type_commit(&type);
    return type;
}

static struct operand make_operand(int count, bool may_have_gaps)
{
    int stride = may_have_gaps && random_below(3) == 0 ? 2 : 1;
    size_t bytes = (size_t)(count * stride * extent);
    struct operand operand = {.expected = check_allocate(bytes),
                              .count = stride == 1 ? count : 1,
                              .stride = stride,
                              .type = stride == 1 ? element : committed_vector(count, stride)};
    randomise(operand.expected, count * stride);
    operand.buffer = gpu_upload(random_memory_kind(), operand.expected, bytes);
    return operand;
}

static void check_and_free(struct operand *operand)
{
    if (!operand->expected)
        return;
    char *actual = gpu_download(operand->buffer);
    check_same(actual, operand->expected, operand->buffer.size, "an origin's buffer");
    free(actual);
    free(operand->expected);
    gpu_free(operand->buffer);
    *operand = (struct operand){0};
}

static MPI_Aint place_of(int target, int index)
{
    return starts[target][index / half] + (MPI_Aint)rank * HALF_ZONE + index % half * extent;
}

static int index_in_zone(const struct step *step, int i)
{
    return step->first + i * step->stride;
}

/* One that goes on into the second region lists addresses. */
static MPI_Datatype target_type(const struct step *step, MPI_Aint *place, int *count)
{
    int in_first = (half - step->first - 1) / step->stride + 1;
    *place = place_of(step->target, step->first);
    *count = 1;
    if (step->first >= half || in_first >= step->count) {
        *count = step->stride == 1 ? step->count : 1;
        return step->stride == 1 ? element : committed_vector(step->count, step->stride);
    }
    MPI_Datatype type, parts[] = {committed_vector(in_first, step->stride),
                                  committed_vector(step->count - in_first, step->stride)};
    MPI_Aint places[] = {*place, place_of(step->target, index_in_zone(step, in_first))};
    MPI_Type_create_struct(2, (int[]){1, 1}, places, parts, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&parts[0]);
    MPI_Type_free(&parts[1]);
    *place = 0;
    return type;
}

static void apply_to_model(const struct step *step)
{
    for (int i = 0; i < step->count; i++) {
        char *value = model[step->target] + index_in_zone(step, i) * extent;
        bool matches = !step->comparand.expected ||
                       memcmp(value, step->comparand.expected, (size_t)extent) == 0;
        if (step->result.expected)
            memcpy(step->result.expected + i * step->result.stride * extent, value, (size_t)extent);
        if (step->op == MPI_NO_OP || !matches)
            continue;
        const char *operand = step->source.expected + i * step->source.stride * extent;
        if (step->op == MPI_REPLACE)
            memcpy(value, operand, (size_t)extent);
        else
            MPI_Reduce_local(operand, value, 1, element, step->op);
    }
}

static void update_one_element(struct step *step)
{
    MPI_Aint place = place_of(step->target, step->first);
    if (!is_integer() || step->op != MPI_REPLACE) {
        MPI_Fetch_and_op(step->source.buffer.start, step->result.buffer.start, element,
                         step->target, place, step->op, win);
        return;
    }
    struct operand *comparand = &step->comparand;
    *comparand = make_operand(1, false);
    if (random_below(2)) {
        memcpy(comparand->expected, model[step->target] + step->first * extent, (size_t)extent);
        gpu_copy(comparand->buffer.start, comparand->expected, (size_t)extent);
    }
    MPI_Compare_and_swap(step->source.buffer.start, comparand->buffer.start,
                         step->result.buffer.start, element, step->target, place, win);
}

#define CALL(plain, with_request, ...)                                                             \
    (has_request ? with_request(__VA_ARGS__, win, &step->request) : plain(__VA_ARGS__, win))
#define BUFFER(operand) (operand).buffer.start, (operand).count, (operand).type

static void call(struct step *step, bool is_atomic, bool has_request)
{
    MPI_Aint place;
    int count, target = step->target;
    MPI_Datatype type = target_type(step, &place, &count);
    if (!is_atomic && step->op == MPI_REPLACE)
        CALL(MPI_Put, MPI_Rput, BUFFER(step->source), target, place, count, type);
    else if (!is_atomic)
        CALL(MPI_Get, MPI_Rget, BUFFER(step->result), target, place, count, type);
    else if (!step->result.expected)
        CALL(MPI_Accumulate, MPI_Raccumulate, BUFFER(step->source), target, place, count, type,
             step->op);
    else
        CALL(MPI_Get_accumulate, MPI_Rget_accumulate, BUFFER(step->source), BUFFER(step->result),
             target, place, count, type, step->op);
    MPI_Datatype types[] = {type, step->source.type, step->result.type};
    for (int i = 0; i < 3; i++)
        if (types[i] && types[i] != element)
            MPI_Type_free(&types[i]);
}

/* Says whether the elements were unused. */
static bool use_elements(const struct step *step)
{
    for (int i = 0; i < step->count; i++)
        if (is_used[step->target][index_in_zone(step, i)])
            return false;
    for (int i = 0; i < step->count; i++)
        is_used[step->target][index_in_zone(step, i)] = true;
    return true;
}

/* Accumulates crowd around the border of the regions, so that their order matters. */
static void choose_elements(struct step *step, bool is_atomic)
{
    const int most[] = {1, 1, 9, 600, 2 * half - 8};
    step->target = (int)random_below(size);
    step->count = (int)random_between(1, most[random_below(5)]);
    step->stride = step->count <= 600 && random_below(2) ? 3 : 1;
    int room = 2 * half - step->count * step->stride;
    step->first =
        is_atomic && random_below(3) ? half - (int)random_below(4) : (int)random_below(room + 1);
    step->first = step->first < room ? step->first : room;
}

static void start_step(struct step *step, bool is_atomic, bool is_passive)
{
    *step = (struct step){.request = MPI_REQUEST_NULL};
    choose_elements(step, is_atomic);
    if (!is_atomic && !use_elements(step))
        return;
    step->op = is_atomic ? random_op() : random_below(2) ? MPI_REPLACE : MPI_NO_OP;
    bool fetches = step->op == MPI_NO_OP || (is_atomic && random_below(2));
    bool is_single = is_atomic && fetches && step->count == 1 && random_below(4);
    if (is_atomic || !fetches)
        step->source = make_operand(step->count, !is_single);
    if (fetches)
        step->result = make_operand(step->count, !is_single);
    if (is_single)
        update_one_element(step);
    else
        call(step, is_atomic, is_passive && random_below(3) == 0);
    apply_to_model(step);
}

/* The source is overwritten, which shows whether the operation had done with it. */
static void finish_step(struct step *step)
{
    struct operand *source = &step->source;
    MPI_Wait(&step->request, MPI_STATUS_IGNORE);
    check_and_free(&step->result);
    check_and_free(&step->comparand);
    if (source->expected) {
        memset(source->expected, 0, source->buffer.size);
        gpu_copy(source->buffer.start, source->expected, source->buffer.size);
    }
    check_and_free(source);
}

static void synchronise(enum epoch epoch, bool opens)
{
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    if (epoch == FENCE) {
        MPI_Win_fence(opens ? MPI_MODE_NOPRECEDE : MPI_MODE_NOSUCCEED, win);
    } else if (epoch == POST_START) {
        opens ? MPI_Win_post(all, 0, win) : MPI_Win_complete(win);
        opens ? MPI_Win_start(all, 0, win) : MPI_Win_wait(win);
    } else if (epoch == LOCK_ALL) {
        opens ? MPI_Win_lock_all(0, win) : MPI_Win_unlock_all(win);
    } else {
        for (int target = 0; target < size; target++)
            opens ? MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win) : MPI_Win_unlock(target, win);
    }
    MPI_Group_free(&all);
}

/* Reads the window first, as any other call would let late work finish. */
static void check_window(void)
{
    static char zones[MOST_RANKS][2 * HALF_ZONE];
    char *actual[] = {gpu_download(regions[0]), gpu_download(regions[1])};
    MPI_Alltoall(model, sizeof *model, MPI_BYTE, zones, sizeof *zones, MPI_BYTE, MPI_COMM_WORLD);
    for (size_t region = 0; region < 2; region++) {
        for (size_t origin = 0; origin < (size_t)size; origin++)
            check_same(actual[region] + origin * HALF_ZONE, zones[origin] + region * HALF_ZONE,
                       HALF_ZONE, "the window");
        free(actual[region]);
    }
}

static void run_epoch(enum epoch epoch)
{
    struct step steps[STEPS];
    bool is_atomic = random_below(2), is_passive = epoch >= LOCK_EACH;
    memset(is_used, 0, sizeof is_used);
    synchronise(epoch, true);
    for (struct step *step = steps; step < steps + STEPS; step++) {
        start_step(step, is_atomic, is_passive);
        if (!is_passive || random_below(3))
            continue;
        if (step->request == MPI_REQUEST_NULL)
            (random_below(2) ? MPI_Win_flush : MPI_Win_flush_local)(step->target, win);
        finish_step(step);
    }
    synchronise(epoch, false);
    if (is_passive)
        MPI_Barrier(MPI_COMM_WORLD);
    check_window();
    for (struct step *step = steps; step < steps + STEPS; step++)
        finish_step(step);
}

static void open_window(enum flavor flavor)
{
    size_t bytes = (size_t)size * HALF_ZONE;
    MPI_Aint own[] = {0, (MPI_Aint)bytes};
    if (flavor == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        for (int i = 0; i < 2; i++) {
            regions[i] = gpu_allocate(random_memory_kind(), bytes);
            MPI_Win_attach(win, regions[i].start, (MPI_Aint)bytes);
            MPI_Get_address(regions[i].start, &own[i]);
        }
    } else {
        regions[0] = flavor == CREATED ? gpu_allocate(random_memory_kind(), 2 * bytes)
                                       : (struct gpu_buffer){.kind = HOST_MEMORY};
        if (flavor == CREATED)
            MPI_Win_create(regions[0].start, 2 * own[1], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        else
            MPI_Win_allocate(2 * own[1], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &regions[0].start, &win);
        regions[0].size = bytes;
        regions[1] = regions[0];
        regions[1].start += bytes;
    }
    char *zeros = check_allocate(bytes);
    for (int i = 0; i < 2; i++)
        gpu_copy(regions[i].start, zeros, bytes);
    free(zeros);
    memset(model, 0, sizeof model);
    MPI_Allgather(own, 2, MPI_AINT, starts, 2, MPI_AINT, MPI_COMM_WORLD);
}

static void close_window(enum flavor flavor)
{
    if (flavor == DYNAMIC)
        MPI_Win_detach(win, regions[1].start);
    MPI_Win_free(&win);
    if (flavor == CREATED)
        regions[0].size *= 2;
    if (flavor != ALLOCATED)
        gpu_free(regions[0]);
    if (flavor == DYNAMIC)
        gpu_free(regions[1]);
}

int main(int argc, char **argv)
{
    const MPI_Datatype elements[] = {MPI_UINT64_T, MPI_DOUBLE, MPI_LONG_DOUBLE, MPI_DOUBLE_INT,
                                     MPI_UINT16_T};
    const enum flavor flavors[] = {CREATED, DYNAMIC, CREATED, ALLOCATED, CREATED, DYNAMIC};
    gpu_start();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST_RANKS);
    random_seed((uint64_t)rank + 1);
    for (int round = 0; round < (argc > 1 ? atoi(argv[1]) : WINDOWS); round++) {
        element = elements[(round + test_seed()) % 5];
        MPI_Type_get_extent(element, &(MPI_Aint){0}, &extent);
        half = (int)(HALF_ZONE / extent);
        open_window(flavors[round % 6]);
        for (int epoch = 0; epoch < EPOCHS; epoch++)
            run_epoch((enum epoch)((round + epoch) % EPOCH_KINDS));
        close_window(flavors[round % 6]);
    }
    return MPI_Finalize();
}
