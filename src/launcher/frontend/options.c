#include "launcher/frontend/options.h"

#include "base/output_file.h"
#include "base/parameter.h"
#include "base/spelling.h"
#include "launcher/frontend/mca.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n"
    "\n"
    "  -n, -np N             start N ranks (default: one for each slot of the hosts, or 1)\n"
    "  --host a,b | a:2,b:2  run on these hosts, with this many slots on each\n"
    "  -f, --hostfile FILE   read them from lines of `host`, `host:2` or `host slots=2`\n"
    "  -ppn, -N N            put N ranks on each host\n"
    "  --map-by HOW          core (fill each host), node (take turns) or ppr:N:node\n"
    "  --bind-to WHAT        none, hwthread, core, l3cache, numa or package\n"
    "  -x NAME[=VALUE]       set a variable; also -genv NAME VALUE, or -env for one program\n"
    "  -wdir DIRECTORY       start the program there\n"
    "  --set NAME=VALUE      set a parameter of Weft (`weft info` lists them)\n"
    "  -l, --tag-output      lead each line of output with its rank\n"
    "  --timeout SECONDS     end the job after this long; also MPIEXEC_TIMEOUT\n"
    "  --profile FILE.html   write a page that says where the job's time goes\n"
    "  --trace FILE.json     write a timeline of MPI calls, for Perfetto\n"
    "  --check               look for mistakes in the program's use of MPI; also WEFT_CHECK=1\n"
    "  --with-ft ulfm        go on when ranks die, and let the program recover (mpi-ext.h)\n"
    "  -v                    show where each rank runs, and the transports that it uses\n"
    "  --version, --help\n";

/* One option as it was given. */
struct use {
    struct options *options;
    struct section *section;
    const char *name; /* as typed */
    const char *values[2];
};

static bool is_after_colon(const struct use *use)
{
    return use->section != use->options->sections;
}

static int number_from(const char *text, const char *name, int lowest, int highest)
{
    int number;
    if (!text_to_number(text, lowest, highest, &number))
        refuse("%s cannot be '%s'; give a whole number from %d to %d", name, text, lowest, highest);
    return number;
}

static int count_from(const char *text, const char *name)
{
    return number_from(text, name, 1, PROTOCOL_RANK_LIMIT);
}

static void take_size(const struct use *use)
{
    use->section->size = count_from(use->values[0], use->name);
}

static void take_argument_count(const struct use *use)
{
    use->section->argument_count = count_from(use->values[0], use->name);
}

static void take_ranks_per_host(const struct use *use)
{
    int count = count_from(use->values[0], use->name), earlier = use->options->ranks_per_host;
    if (is_after_colon(use) && count != earlier)
        refuse("%s applies to all programs, so give it before the first; or give each program its "
               "own slots, as in --host a:2",
               use->name);
    use->options->ranks_per_host = count;
}

static void take_universe_size(const struct use *use)
{
    use->options->universe_size = count_from(use->values[0], use->name);
}

static void take_time_limit(const struct use *use)
{
    use->options->time_limit = number_from(use->values[0], use->name, 0, INT32_MAX);
}

static void take_section_hosts(const struct use *use)
{
    refuse_on(hosts_parse(&use->section->hosts, use->values[0], use->name));
}

static void take_hosts(const struct use *use)
{
    refuse_on(hosts_parse(&use->options->hosts, use->values[0], use->name));
}

static void take_hostfile(const struct use *use)
{
    struct host_list *list = is_after_colon(use) ? &use->section->hosts : &use->options->hosts;
    refuse_on(hosts_read_file(list, use->values[0]));
}

static void take_directory(const struct use *use)
{
    use->section->directory = use->values[0];
}

/* Either "NAME" and "VALUE", or "NAME=VALUE" alone. A name alone takes the launcher's value. */
static void add_setting(struct strings *settings, const struct use *use)
{
    const char *name = use->values[0], *value = use->values[1];
    if (!*name || *name == '=')
        refuse("%s needs the name of a variable, as in %s NAME=value", use->name, use->name);
    if (!value && !strchr(name, '='))
        value = getenv(name);
    char *setting = text_format("%s%s%s", name, value ? "=" : "", value ? value : "");
    if (strchr(setting, '='))
        strings_set_variable(settings, setting);
    free(setting);
}

static void take_variable(const struct use *use)
{
    add_setting(&use->options->settings, use);
}

static void take_section_variable(const struct use *use)
{
    add_setting(&use->section->settings, use);
}

static void take_exported_variable(const struct use *use)
{
    add_setting(is_after_colon(use) ? &use->section->settings : &use->options->settings, use);
}

/* -envall, -envnone and -envlist are for one program, and with a leading g for all. */
static void take_inheritance(const struct use *use)
{
    const char *name = use->name + strspn(use->name, "-");
    struct inheritance *choice =
        *name == 'g' ? &use->options->inheritance : &use->section->inheritance;
    choice->kind = strstr(name, "envall") ? INHERIT_ALL : INHERIT_LISTED;
    if (use->values[0])
        strings_add_split(&choice->names, use->values[0], ", ");
}

void options_set_parameter(struct options *options, const char *name, const char *value,
                           const char *source)
{
    refuse_on(parameter_set(name, value, source));
    char *setting = text_format("WEFT_%s=%s", parameter_find(name)->name, value);
    for (char *letter = setting; *letter != '='; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    strings_set_variable(&options->settings, setting);
    free(setting);
}

static void take_parameter(const struct use *use)
{
    char *value = text_format("%s", use->values[0]), *name = strsep(&value, "=");
    if (!value)
        refuse("%s %s has no value; write %s %s=VALUE", use->name, name, use->name, name);
    options_set_parameter(use->options, name, value, "--set");
    free(name);
}

static void take_mca(const struct use *use)
{
    mca_take(use->options, use->values[0], use->values[1]);
}

/* Whether the text, up to a colon or its end, is one of the space-separated words. */
static bool is_one_of(const char *text, const char *words)
{
    size_t length = strcspn(text, ":");
    for (const char *word = words; *word; word += strspn(word, " ")) {
        size_t word_length = strcspn(word, " ");
        if (word_length == length && strncasecmp(word, text, length) == 0)
            return true;
        word += word_length;
    }
    return false;
}

static void take_binding(const struct use *use)
{
    static const char *const names[] = {
        [BIND_NONE] = "none",     [BIND_THREAD] = "hwthread", [BIND_CORE] = "core",
        [BIND_CACHE] = "l3cache", [BIND_NUMA] = "numa",       [BIND_PACKAGE] = "package socket"};
    enum binding binding = BIND_NONE;
    while (binding < COUNT_OF(names) && !is_one_of(use->values[0], names[binding]))
        binding++;
    if (binding == COUNT_OF(names))
        refuse("%s cannot be '%s'; give none, hwthread, core, l3cache, numa or package", use->name,
               use->values[0]);
    use->options->binding = binding;
    const char *detail = strchr(use->values[0], ':');
    if (detail && !is_one_of(detail + 1, "overload-allowed if-supported"))
        use->options->cores_per_rank = count_from(detail + 1, "the count after --bind-to's colon");
}

static void take_mapping(const struct use *use)
{
    struct options *options = use->options;
    struct strings parts = {0};
    strings_add_split(&parts, use->values[0], ":,");
    const char *way = parts.count > 0 ? parts.items[0] : "";
    int next = 1;
    options->round_robin = is_one_of(way, "node");
    options->scatter = is_one_of(way, "package socket numa l3cache");
    if (is_one_of(way, "ppr") && parts.count >= 3 && is_one_of(parts.items[2], "node")) {
        options->ranks_per_host = count_from(parts.items[1], "the N of ppr:N:node");
        next = 3;
    } else if (!options->round_robin && !options->scatter &&
               !is_one_of(way, "core slot hwthread")) {
        refuse("%s cannot be '%s'; give core, node, package or ppr:N:node", use->name,
               use->values[0]);
    }
    for (; next < parts.count; next++) {
        if (strncasecmp(parts.items[next], "pe=", 3) == 0)
            options->cores_per_rank = count_from(parts.items[next] + 3, "the N of PE=N");
        else if (!is_one_of(parts.items[next], "oversubscribe"))
            refuse("%s has no modifier '%s'; it takes PE=N and OVERSUBSCRIBE", use->name,
                   parts.items[next]);
    }
    strings_clear(&parts);
}

static void take_tagging(const struct use *use)
{
    use->options->tag_output = true;
}

static void take_output(const struct use *use)
{
    if (strcasecmp(use->values[0], "tag") != 0)
        refuse("%s cannot be '%s'; give tag", use->name, use->values[0]);
    take_tagging(use);
}

static void take_interface(const struct use *use)
{
    options_set_parameter(use->options, "tcp_include", use->values[0], use->name);
}

static void take_fault_tolerance(const struct use *use)
{
    const char *value = use->values[0] ? use->values[0] : "ulfm";
    if (!is_one_of(value, "ulfm mpi yes no none"))
        refuse("%s cannot be '%s'; give ulfm or no", use->name, value);
    options_set_parameter(use->options, "fault_tolerance",
                          is_one_of(value, "no none") ? "off" : "on", use->name);
}

static void take_verbose(const struct use *use)
{
    options_set_parameter(use->options, "verbose", "on", use->name);
}

/* The option and its parameter have the same name. */
static void take_output_file(const struct use *use)
{
    const char *what = use->name + strspn(use->name, "-"), *path = use->values[0];
    if (!*path || *path == '-')
        refuse("%s needs the name of the file to write; see mpiexec --help", use->name);
    char *absolute;
    refuse_on(output_file_check(path, what, &absolute));
    options_set_parameter(use->options, what, absolute, use->name);
    free(absolute);
}

static void take_check(const struct use *use)
{
    options_set_parameter(use->options, "check", "on", use->name);
}

static void take_report(const struct use *use)
{
    use->options->verbose = true;
}

static _Noreturn void show(const char *text)
{
    _Exit(fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void take_help(const struct use *use)
{
    (void)use;
    show(help);
}

static void take_version(const struct use *use)
{
    (void)use;
    show("mpiexec (Weft) " WEFT_VERSION "\n");
}

/* Takes a name and a value, or one word with "=" between them. */
enum { NAME_AND_VALUE = 3 };

static const struct option {
    const char *names[4];
    int value_count;
    void (*take)(const struct use *use); /* NULL for what asks for the way things always are */
} known_options[] = {
    {{"n", "np", "c"}, 1, take_size},
    {{"host", "H"}, 1, take_section_hosts},
    {{"hosts"}, 1, take_hosts},
    {{"hostfile", "f", "machinefile"}, 1, take_hostfile},
    {{"ppn", "N", "npernode", "perhost"}, 1, take_ranks_per_host},
    {{"map-by"}, 1, take_mapping},
    {{"bind-to"}, 1, take_binding},
    {{"usize"}, 1, take_universe_size},
    {{"x"}, 1, take_exported_variable},
    {{"genv"}, NAME_AND_VALUE, take_variable},
    {{"env"}, NAME_AND_VALUE, take_section_variable},
    {{"wdir", "wd"}, 1, take_directory},
    {{"argc"}, 1, take_argument_count},
    {{"set"}, 1, take_parameter},
    {{"mca", "gmca", "prtemca", "pmixmca"}, 2, take_mca},
    {{"tag-output", "l", "prepend-rank"}, 0, take_tagging},
    {{"output"}, 1, take_output},
    {{"iface"}, 1, take_interface},
    {{"timeout"}, 1, take_time_limit},
    {{"profile", "trace"}, 1, take_output_file},
    {{"check"}, 0, take_check},
    {{"with-ft"}, 1, take_fault_tolerance},
    {{"disable-auto-cleanup"}, 0, take_fault_tolerance},
    {{"verbose", "v"}, 0, take_verbose},
    {{"report-bindings", "display-map"}, 0, take_report},
    {{"help", "h"}, 0, take_help},
    {{"version", "V"}, 0, take_version},
    {{"oversubscribe", "allow-run-as-root", "use-hwthread-cpus"}, 0, NULL},
    {{"genvall", "envall", "genvnone", "envnone"}, 0, take_inheritance},
    {{"genvlist", "envlist"}, 1, take_inheritance},
};

static const struct option *find_option(const char *typed)
{
    const char *name = typed + (typed[1] == '-' ? 2 : 1);
    struct spelling spelling = {.typed = name};
    for (const struct option *option = known_options;
         option < known_options + COUNT_OF(known_options); option++) {
        for (size_t i = 0; i < COUNT_OF(option->names) && option->names[i]; i++) {
            if (strcmp(option->names[i], name) == 0)
                return option;
            if (strlen(option->names[i]) > 2)
                spelling_consider(&spelling, option->names[i]);
        }
    }
    if (spelling.best)
        refuse("there is no option %s; did you mean --%s?", typed, spelling.best);
    refuse("there is no option %s; see mpiexec --help", typed);
}

/* Returns the word after the option and its values. */
static char **parse_option(struct options *options, struct section *section, char **words)
{
    const char *attached = strchr(*words, '=');
    char *typed = text_format("%.*s", (int)strcspn(*words, "="), *words);
    const struct option *option = find_option(typed);
    struct use use = {options, section, typed, {attached ? attached + 1 : NULL}};
    if (attached && option->value_count == 0)
        refuse("%s takes no value; leave out '%s'", typed, attached);
    words++;
    for (int i = attached ? 1 : 0; i < MIN(option->value_count, 2); i++) {
        if (i == 1 && option->value_count == NAME_AND_VALUE && strchr(use.values[0], '='))
            break;
        if (!*words)
            refuse("%s lacks its value; see mpiexec --help", typed);
        use.values[i] = *words++;
    }
    if (option->take)
        option->take(&use);
    free(typed);
    return words;
}

/* Returns the colon or the NULL at which the section ends. */
static char **parse_section(struct options *options, char **words)
{
    options->sections =
        resize(options->sections, options->section_count + 1, sizeof(struct section));
    struct section *section = &options->sections[options->section_count++];
    *section = (struct section){0};
    while (*words && **words == '-' && strcmp(*words, "--") != 0)
        words = parse_option(options, section, words);
    if (*words && strcmp(*words, "--") == 0)
        words++;
    for (;
         *words && (strcmp(*words, ":") != 0 || section->arguments.count < section->argument_count);
         words++)
        strings_add(&section->arguments, *words);
    if (section->arguments.count == 0)
        refuse("no program is named; write mpiexec -n 4 ./program, or see mpiexec --help");
    return words;
}

void options_parse(struct options *options, char **words)
{
    *options = (struct options){.cores_per_rank = 1, .time_limit = -1};
    while (*(words = parse_section(options, words)))
        words++;
    mca_finish(options);
    if (options->time_limit < 0) {
        const char *text = getenv("MPIEXEC_TIMEOUT");
        bool limited = text && *text && strcmp(text, "-1") != 0;
        options->time_limit = limited ? number_from(text, "MPIEXEC_TIMEOUT", 0, INT32_MAX) : 0;
    }
}
