/* Loading UCX without letting it take over the process, and making contexts and workers. */
#include "ucx.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_MINOR_VERSION = 13 };

struct ucp_library ucp;
_Thread_local bool ucx_is_quiet;

/* UCX reads these once, as it is loaded. What the user has set holds. */
static const struct setting {
    const char *name, *value;
} settings[] = {
    /* Its handlers for SIGSEGV and others would replace the program's, and it would eat SIGHUP. */
    {"UCX_HANDLE_ERRORS", "none"},
    {"UCX_DEBUG_SIGNO", "0"},
    {"UCX_LOG_FILE", "stderr"},
    /* Where its hooks of munmap miss the allocator's calls, it would replace malloc. With these it
     * does without its registration cache instead. */
    {"UCX_MEM_MALLOC_HOOKS", "no"},
    {"UCX_MEM_MALLOC_RELOC", "no"},
    /* Those hooks serve only that cache. They miss system calls that bypass libc, and the
     * truncation of a mapped file, after which the NIC would move the old pages. */
    {"UCX_MEM_EVENTS", "no"},
};

enum { SETTING_COUNT = sizeof settings / sizeof *settings };

/* UCX starts a thread, which inherits the mask, and must not get the program's signals. And its
 * estimates of speed must not raise the program's floating-point flags or traps. */
struct ucx_shield ucx_shield_begin(void)
{
    struct ucx_shield before;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before.mask);
    feholdexcept(&before.floating_point);
    return before;
}

void ucx_shield_end(const struct ucx_shield *before)
{
    fesetenv(&before->floating_point);
    pthread_sigmask(SIG_SETMASK, &before->mask, NULL);
}

static bool set_unless_set(const struct setting *setting)
{
    return !getenv(setting->name) && setenv(setting->name, setting->value, false) == 0;
}

static void *open_library(void)
{
    bool is_ours[SETTING_COUNT];
    for (int i = 0; i < SETTING_COUNT; i++)
        is_ours[i] = set_unless_set(&settings[i]);
    void *library = dlopen(ucx.host->parameter("ucx_library"), RTLD_NOW | RTLD_LOCAL);
    for (int i = 0; i < SETTING_COUNT; i++)
        if (is_ours[i])
            unsetenv(settings[i].name);
    return library;
}

static bool find_functions(void *library)
{
    static const struct {
        const char *name;
        void *pointer;
    } functions[] = {{"ucs_status_string", &ucp.status_string},
                     {"ucs_log_push_handler", &ucp.push_log_handler},
#define ENTRY(name) {"ucp_" #name, &ucp.name},
                     UCP_FUNCTIONS(ENTRY)
#undef ENTRY
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *found = dlsym(library, functions[i].name);
        if (!found)
            return false;
        memcpy(functions[i].pointer, &found, sizeof found);
    }
    return true;
}

/* By UCX_TLS, or in a ucx.conf. */
static bool user_has_chosen_transports(void)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return true;
    ucp.config_print(ucx.config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    bool is_default = fclose(stream) == 0 && strstr(text, "UCX_TLS=all\n");
    free(text);
    return getenv("UCX_TLS") || !is_default;
}

static ucs_status_t configure_for_nics(void)
{
    /* Weft has its own shared memory and TCP, and UCX would poll its own all the time. */
    ucs_status_t status = ucp.config_modify(ucx.config, "TLS", "ib");
    /* Connections begin over UD, which the peer's process must answer. UCX would give up on one
     * that is stopped for 30 s, which review.c can tell from one that is out of reach. */
    return status == UCS_OK && !getenv("UCX_UD_TIMEOUT")
               ? ucp.config_modify(ucx.config, "UD_TIMEOUT", "1000000s")
               : status;
}

static ucs_status_t configure(void)
{
    ucs_status_t status = ucp.config_read(NULL, NULL, &ucx.config);
    if (status == UCS_OK && ucx.has_nic && !user_has_chosen_transports())
        status = configure_for_nics();
    /* The hooks are on if other code has loaded UCX first. */
    if (status == UCS_OK && !getenv("UCX_MEM_EVENTS"))
        status = ucp.config_modify(ucx.config, "RCACHE_ENABLE", "no");
    /* That device delivers from within the call that sends. */
    return status == UCS_OK ? ucp.config_modify(ucx.config, "SELF_DEVICES", "") : status;
}

static ucs_log_func_rc_t filter_log(const char *file, unsigned line, const char *function,
                                    ucs_log_level_t level, const ucs_log_component_config_t *config,
                                    const char *format, va_list values)
{
    (void)file, (void)line, (void)function, (void)config, (void)format, (void)values;
    bool is_error = level == UCS_LOG_LEVEL_ERROR || level == UCS_LOG_LEVEL_WARN;
    return ucx_is_quiet && is_error ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

bool ucx_library_load(char reason[WEFT_REASON_SIZE])
{
    void *library = open_library();
    if (!library || !find_functions(library)) {
        snprintf(reason, WEFT_REASON_SIZE, "%s; install UCX 1.%d or later, or set ucx_library",
                 dlerror(), OLDEST_MINOR_VERSION);
        errno = ENOENT;
        return false;
    }
    unsigned major, minor, patch;
    ucp.get_version(&major, &minor, &patch);
    if (major == 1 && minor < OLDEST_MINOR_VERSION) {
        snprintf(reason, WEFT_REASON_SIZE,
                 "UCX %u.%u.%u is too old; install 1.%d or later, or set ucx_library", major, minor,
                 patch, OLDEST_MINOR_VERSION);
        return false;
    }
    ucp.push_log_handler(filter_log);
    ucs_status_t status = configure();
    if (status == UCS_OK)
        return true;
    snprintf(reason, WEFT_REASON_SIZE, "UCX refuses its settings: %s; check the UCX_ variables",
             ucp.status_string(status));
    return false;
}

/* Not every build of UCX lets threads share a context, so no two workers do. */
ucs_status_t ucx_context_open(struct ucx_instance *instance)
{
    ucp_params_t wanted = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |
                    UCP_FEATURE_WAKEUP,
        /* It decides between RC, DC and UD. The ranks of a host may differ from another's in
         * number, so UCX is not told that: all must choose alike. */
        .estimated_num_eps = (size_t)ucx.host->job_size};
    return ucp.init_version(1, OLDEST_MINOR_VERSION, &wanted, ucx.config, &instance->context);
}

ucs_status_t ucx_worker_open(struct ucx_instance *instance)
{
    ucp_worker_params_t wanted = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE |
                                                UCP_WORKER_PARAM_FIELD_EVENT_FD,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED,
                                  .event_fd = instance->sleep_set};
    /* Each of its default segments of 8 KiB costs a system call. Later instances open while other
     * threads may read the environment. */
    static const struct setting segment = {"UCX_TCP_TX_SEG_SIZE", "64k"};
    bool is_ours = ucx.has_only_tcp && instance->base.number == 0 && set_unless_set(&segment);
    ucs_status_t status = ucp.worker_create(instance->context, &wanted, &instance->worker);
    if (is_ours)
        unsetenv(segment.name);
    if (status != UCS_OK)
        return status;
    return ucp.worker_get_address(instance->worker, &instance->address, &instance->address_size);
}

void ucx_worker_close(struct ucx_instance *instance)
{
    if (instance->address)
        ucp.worker_release_address(instance->worker, instance->address);
    if (instance->worker)
        ucp.worker_destroy(instance->worker);
    if (instance->context)
        ucp.cleanup(instance->context);
}

bool ucx_file_has(const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool has = fgets(line, sizeof line, file) && strstr(line, text);
    fclose(file);
    return has;
}

bool ucx_library_has_thread(void)
{
    glob_t threads = {0};
    bool has = false;
    glob("/proc/self/task/*", 0, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        has |= ucx_file_has(threads.gl_pathv[i], "comm", "async\n");
    globfree(&threads);
    return has;
}
