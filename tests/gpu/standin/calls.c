/* Counting, failing and holding back calls, and the settings for that. */
#include "standin.h"

#include <pthread.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

struct call {
    const char *name;
    uint64_t count;
    uint64_t first_failure, failures; /* the first counts from 1 */
};

#define CALL_RECORD(name, ...) {"cu" #name, 0, 0, 0},
static struct call calls[] = {CUDA_CALLS(CALL_RECORD)};
enum { CALLS = sizeof calls / sizeof *calls };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local const char *running = "the stand-in";
static bool is_initialized, is_forked;
static double held_until;
static void (*wait_hook)(const char *name);

int device_count = 2;
struct totals totals;

void misuse(const char *format, ...)
{
    char text[400];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    fprintf(stderr, "CUDA stand-in, rank %s, in %s: %s\n", rank ? rank : "0", running, text);
    abort();
}

static struct call *call_named(const char *name)
{
    for (struct call *call = calls; call < calls + CALLS; call++)
        if (strcmp(call->name, name) == 0)
            return call;
    misuse("there is no call named '%s'", name);
}

static CUresult likely_error(const char *name)
{
    return strstr(name, "Alloc")    ? CUDA_ERROR_OUT_OF_MEMORY
           : strstr(name, "Module") ? CUDA_ERROR_INVALID_PTX
           : strstr(name, "Ipc")    ? CUDA_ERROR_NOT_SUPPORTED
                                    : CUDA_ERROR_UNKNOWN;
}

CUresult call_begin(struct call **call, const char *name, enum needs needs)
{
    pthread_mutex_lock(&lock);
    running = name;
    if (!*call)
        *call = call_named(name);
    uint64_t number = ++(*call)->count, first = (*call)->first_failure;
    if (number >= first && number - first < (*call)->failures)
        return likely_error(name);
    if (needs != NEEDS_NOTHING && !is_initialized)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (needs == NEEDS_CONTEXT && !current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (needs == NEEDS_CONTEXT && !current_context()->id)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return CUDA_SUCCESS;
}

void call_end(const CUresult *refusal)
{
    (void)refusal;
    pthread_mutex_unlock(&lock);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

bool work_is_held(void)
{
    if (held_until && now() >= held_until)
        held_until = 0;
    return held_until;
}

void call_waits(void)
{
    const char *name = running;
    void (*hook)(const char *) = wait_hook;
    totals.waits++;
    if (hook) {
        pthread_mutex_unlock(&lock);
        hook(name);
        pthread_mutex_lock(&lock);
        running = name;
    }
    while (totals.pending && work_is_held()) {
        pthread_mutex_unlock(&lock);
        usleep(1000);
        pthread_mutex_lock(&lock);
    }
}

static uint64_t control_count(const char *name)
{
    pthread_mutex_lock(&lock);
    uint64_t count = strcmp(name, "work") == 0       ? totals.work
                     : strcmp(name, "waits") == 0    ? totals.waits
                     : strcmp(name, "pending") == 0  ? totals.pending
                     : strcmp(name, "mappings") == 0 ? totals.mappings
                     : strcmp(name, "bytes") == 0    ? totals.bytes
                                                     : call_named(name)->count;
    pthread_mutex_unlock(&lock);
    return count;
}

static void control_fail(const char *name, uint64_t after, uint64_t times)
{
    pthread_mutex_lock(&lock);
    struct call *call = call_named(name);
    call->first_failure = call->count + after + 1;
    call->failures = times;
    pthread_mutex_unlock(&lock);
}

static void control_hold(double seconds)
{
    pthread_mutex_lock(&lock);
    held_until = now() + seconds;
    pthread_mutex_unlock(&lock);
}

static void control_on_wait(void (*hook)(const char *name))
{
    pthread_mutex_lock(&lock);
    wait_hook = hook;
    pthread_mutex_unlock(&lock);
}

static void control_expose(const void *address)
{
    pthread_mutex_lock(&lock);
    range_expose(range_check((uintptr_t)address, 1, newest_range_id, "exposing"));
    pthread_mutex_unlock(&lock);
}

static void control_adopt(const void *start, size_t size)
{
    pthread_mutex_lock(&lock);
    range_add((struct range){.start = (uintptr_t)start,
                             .size = size,
                             .kind = RANGE_POOL,
                             .device = current_context()->device});
    pthread_mutex_unlock(&lock);
}

const struct standin_controls standin_controls = {control_count,   control_fail,   control_hold,
                                                  control_on_wait, control_expose, control_adopt};

/* A list of NAME, for every call, or NAME:N for only the Nth. */
static void read_failures(const char *setting)
{
    char list[400], *rest = list;
    snprintf(list, sizeof list, "%s", setting);
    for (char *item; (item = strsep(&rest, ","));) {
        const char *name = strsep(&item, ":");
        control_fail(name, item ? strtoull(item, NULL, 10) - 1 : 0, item ? 1 : UINT64_MAX);
    }
}

/* The child of a fork cannot use the driver. */
static void forget_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    is_forked |= is_initialized;
    is_initialized = false;
}

__attribute__((constructor)) static void read_settings(void)
{
    const char *devices = getenv("STANDIN_DEVICES"), *failures = getenv("STANDIN_FAIL");
    const char *hold = getenv("STANDIN_HOLD");
    if (devices)
        device_count = atoi(devices);
    if (device_count < 1 || device_count > MOST_DEVICES)
        misuse("STANDIN_DEVICES must be from 1 to %d", MOST_DEVICES);
    if (failures)
        read_failures(failures);
    if (hold)
        control_hold(atof(hold));
    pthread_atfork(NULL, NULL, forget_in_child);
}

__attribute__((destructor)) static void print_counts(void)
{
    for (struct call *call = calls; getenv("STANDIN_COUNTS") && call < calls + CALLS; call++)
        if (call->count)
            fprintf(stderr, "%d: %s %" PRIu64 "\n", getpid(), call->name, call->count);
}

CUresult cuInit(unsigned flags)
{
    CALL(NEEDS_NOTHING);
    if (flags || is_forked)
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_INITIALIZED;
    if (!is_initialized)
        address_space_create();
    is_initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    CALL(NEEDS_NOTHING);
    *version = 13000;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    CALL(NEEDS_NOTHING);
#define NAME_IF_EQUAL(constant, value) error == (value) ? #constant:
    *name = CUDA_RESULTS(NAME_IF_EQUAL) NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
