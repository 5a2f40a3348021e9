/* The flags that say what is to run, and how it is started and ended. */
#include "launcher/frontend/flags.h"
#include "launcher/frontend/mapping.h"

#include <string.h>

static void handle_size(const struct flag_use *use)
{
    use->section->size = flag_count(use->values[0], use->name);
}

static void handle_soft_sizes(const struct flag_use *use)
{
    if (mapping_largest_soft_size(use->values[0], JOB_RANK_LIMIT) < 0)
        flag_refuse_value(use, "give counts and ranges, such as 1,4:16:4");
    use->section->soft_sizes = use->values[0];
}

static void handle_argument_count(const struct flag_use *use)
{
    use->section->argument_count = flag_count(use->values[0], use->name);
}

static void handle_config_file(const struct flag_use *use)
{
    if (use->options->config_file)
        usage_error("%s is the second configfile; put all lines in one", use->values[0]);
    use->options->config_file = use->values[0];
}

static void handle_directory(const struct flag_use *use)
{
    use->section->directory = use->values[0];
}

static void handle_common_directory(const struct flag_use *use)
{
    use->options->common.directory = use->values[0];
}

static void handle_search_path(const struct flag_use *use)
{
    use->section->search_path = use->values[0];
}

static void handle_common_search_path(const struct flag_use *use)
{
    use->options->common.search_path = use->values[0];
}

static void handle_prefix(const struct flag_use *use)
{
    if (*use->values[0] != '/')
        flag_refuse_value(use, "give an absolute path");
    use->options->prefix = use->values[0];
}

static void handle_universe_size(const struct flag_use *use)
{
    bool is_default = flag_is_one_of(use->values[0], "system infinite");
    use->options->universe_size = is_default ? 0 : flag_count(use->values[0], use->name);
}

static void handle_time_limit(const struct flag_use *use)
{
    bool is_unlimited = use->is_variable && strcmp(use->values[0], "-1") == 0;
    use->options->time_limit =
        is_unlimited ? 0 : flag_number(use->values[0], use->name, 0, INT32_MAX);
}

static void handle_error_handler(const struct flag_use *use)
{
    flag_set_parameter(use->options, "initial_errhandler", use->values[0], use->name);
}

static void handle_memory_kinds(const struct flag_use *use)
{
    flag_set_parameter(use->options, "memory_alloc_kinds", use->values[0], use->name);
}

static void handle_fault_tolerance(const struct flag_use *use)
{
    if (!flag_is_one_of(use->values[0], "ulfm mpi yes no none"))
        flag_refuse_value(use, "give ulfm or no");
    flag_set_parameter(use->options, "fault_tolerance",
                       flag_is_one_of(use->values[0], "no none") ? "off" : "on", use->name);
}

static void handle_signals(const struct flag_use *use)
{
    struct string_list names = {0};
    string_list_add_split(&names, use->values[0], ",");
    for (int i = 0; i < names.count; i++)
        if (!flag_is_one_of(names.items[i] + (strncasecmp(names.items[i], "SIG", 3) == 0 ? 3 : 0),
                            "hup int quit term usr1 usr2 tstp cont"))
            flag_refuse_value(use,
                              "mpiexec always passes on HUP, INT, QUIT, TERM, USR1, USR2, TSTP "
                              "and CONT, so use one of those");
    string_list_clear(&names);
}

/* Each is a flag under another name. Most are true or false, and false is the default. */
static void handle_runtime_options(const struct flag_use *use)
{
    static const char ignored[] =
        "show-progress notifyerrors default-exec-agent spawn-timeout report-state-on-timeout "
        "get-stack-traces report-child-jobs-separately aggregate-help fwd-environment";
    static const char *const names[] = {"donotlaunch",      "recoverable",          "timeout",
                                        "output-proctable", "error-nonzero-status", ignored};
    enum { NO_LAUNCH, RECOVERABLE, TIMEOUT, PROCESS_TABLE, NONZERO_IS_ERROR };
    struct string_list parts = {0};
    string_list_add_split(&parts, use->values[0], ",");
    for (int i = 0; i < parts.count; i++) {
        const char *sign = strchr(parts.items[i], '='), *value = sign ? sign + 1 : "1";
        int which = flag_keyword(parts.items[i], names, COUNT_OF(names));
        if (which < 0 || (which == NONZERO_IS_ERROR && !flag_truth(value, use->name)))
            flag_refuse_value(use, "Weft restarts and stops no rank; to outlive a rank use "
                                   "--with-ft ulfm, and put any wrapper before the program");
        if (which == NO_LAUNCH && flag_truth(value, use->name))
            flag_apply_other(use, "--do-not-launch", NULL);
        else if (which == RECOVERABLE && flag_truth(value, use->name))
            flag_apply_other(use, "--with-ft", "ulfm");
        else if (which == TIMEOUT)
            flag_apply_other(use, "--timeout", sign ? value : "");
        else if (which == PROCESS_TABLE)
            flag_apply_other(use, "--report-bindings", NULL);
    }
    string_list_clear(&parts);
}

static const struct flag flags[] = {
    {"n np c", "N", .handle = handle_size,
     "ranks of this program; by default one for each slot, or 1"},
    {"soft", "LIST", .handle = handle_soft_sizes,
     "the most ranks in a list such as `1,4:16:4` that `-n` and the slots allow"},
    {"configfile app", "FILE", .handle = handle_config_file,
     "reads the programs from a file, one a line"},
    {"argc", "N", .handle = handle_argument_count,
     "the next program and its arguments are at least N words, which may include `:`"},
    {"wdir wd", "DIRECTORY", .handle = handle_directory, "this program's working directory"},
    {"gwdir", "DIRECTORY", .handle = handle_common_directory, "that of all programs"},
    {"path", "FOLDERS", .handle = handle_search_path,
     "where to look for this program before `PATH`"},
    {"gpath", "FOLDERS", .handle = handle_common_search_path, "the same for all programs"},
    {"prefix", "DIRECTORY", .handle = handle_prefix,
     "puts its `bin` and `lib` first in the ranks' paths; other hosts run its `mpiexec`, unless it "
     "is here and is no Weft"},
    {"usize", "N", .handle = handle_universe_size,
     "`MPI_UNIVERSE_SIZE`; by default, or for `SYSTEM` or `INFINITE`, the larger of the slots and "
     "the ranks"},
    {"timeout", "SECONDS", .handle = handle_time_limit, "limits the job's time", TOPIC_TIME_LIMIT},
    {"initial-errhandler", "NAME", .handle = handle_error_handler, "sets `initial_errhandler`"},
    {"memory-alloc-kinds", "LIST", .handle = handle_memory_kinds,
     "asks for [kinds of memory](communicators.md#kinds-of-memory)"},
    {"with-ft", "ulfm", .handle = handle_fault_tolerance,
     "[survives dead ranks](../guides/fault-tolerance.md)"},
    {"disable-auto-cleanup dac enable-recovery", "", .same_as = "--with-ft ulfm"},
    {"forward-signals", "LIST", .handle = handle_signals,
     "accepts the signals that are always passed on"},
    {"runtime-options rtos", "LIST", .handle = handle_runtime_options,
     "takes `donotlaunch`, `recoverable`, `timeout=N` and `output-proctable`"},
};

const struct flag_group program_flags = {"Programs", flags, COUNT_OF(flags)};
