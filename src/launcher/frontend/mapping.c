#include "launcher/frontend/mapping.h"

#include "base/parameter.h"
#include "commands/common/prefix.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* --unbuffered lets the agent's messages through, which are not lines. Without --cpu-bind=none,
 * Slurm may bind the agent, and so all ranks of its host, to one CPU. */
#define SRUN                                                                                       \
    "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --mpi=none "                  \
    "--cpu-bind=none --unbuffered --quiet --job-name=weft"

static int position_among(const struct strings *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (strcasecmp(names->items[i], name) == 0)
            return i;
    return -1;
}

static void add_distinct(struct strings *names, const char *name)
{
    if (names->count > HOST_LIMIT)
        refuse("a job can span %d hosts; start a larger one with srun", HOST_LIMIT);
    strings_add(names, name);
}

/* Makes the host one of the job's. */
static int host_number(const char *name)
{
    int number = position_among(&job.hosts, name);
    if (number >= 0 || hosts_is_local(name))
        return MAX(number, 0);
    add_distinct(&job.hosts, name);
    return job.hosts.count - 1;
}

/* Leaves one entry for each host that has any slots, with this many. */
static void give_each_host(struct host_list *list, int slots)
{
    struct strings distinct = {0};
    for (int i = 0; i < list->names.count; i++) {
        if (list->slots[i] > 0 && position_among(&distinct, list->names.items[i]) < 0) {
            list->slots[distinct.count] = slots;
            add_distinct(&distinct, list->names.items[i]);
        }
    }
    strings_clear(&list->names);
    list->names = distinct;
    list->counted = true;
}

static int total_slots(const struct host_list *list)
{
    int total = 0;
    for (int i = 0; i < list->names.count; i++)
        total = MIN(total + list->slots[i], PROTOCOL_RANK_LIMIT + 1);
    return total;
}

/* Returns the host of each of `count` ranks. The entries fill up one by one, or take turns. Ranks
 * beyond the slots go round again; hosts that were only named share them in even blocks. */
static int32_t *place(struct host_list *list, int count, bool round_robin)
{
    int entries = list->names.count;
    for (int i = 0; !list->counted && i < entries; i++)
        list->slots[i] = count / entries + (i < count % entries);
    int32_t *hosts = allocate(count, sizeof *hosts);
    int placed = 0, in_one_round = MIN(total_slots(list), count);
    for (int turn = 0; placed < in_one_round; turn++) {
        for (int i = 0; i < entries && placed < in_one_round; i++) {
            int share = round_robin ? turn < list->slots[i] : list->slots[i];
            int host = share > 0 ? host_number(list->names.items[i]) : 0;
            for (; share > 0 && placed < in_one_round; share--)
                hosts[placed++] = host;
        }
    }
    for (; placed < count; placed++)
        hosts[placed] = hosts[placed - in_one_round];
    return hosts;
}

static bool names_hosts(const struct section *section)
{
    return section->hosts.names.count > 0;
}

static void choose_shared_hosts(struct options *options)
{
    struct section *first = &options->sections[0];
    int naming = 0;
    for (int i = 0; i < options->section_count; i++)
        naming += names_hosts(&options->sections[i]);
    if (options->hosts.names.count > 0)
        return;
    if (naming == 1 && names_hosts(first)) {
        options->hosts = first->hosts;
        first->hosts = (struct host_list){0};
    } else if (*parameters.hosts) {
        refuse_on(hosts_parse(&options->hosts, parameters.hosts, "WEFT_HOSTS"));
    } else if (hosts_in_slurm_job()) {
        refuse_on(hosts_from_slurm(&options->hosts));
    } else {
        refuse_on(hosts_parse(&options->hosts, "localhost", "mpiexec"));
    }
}

/* Settles each section's size, and returns how many ranks go on the shared hosts. */
static int count_ranks(struct options *options)
{
    int shared = 0;
    for (int i = 0; i < options->section_count; i++) {
        struct section *section = &options->sections[i];
        struct host_list *list = names_hosts(section) ? &section->hosts : &options->hosts;
        if (total_slots(list) == 0)
            refuse("no host has a slot; give one of them at least 1");
        if (options->ranks_per_host)
            give_each_host(list, options->ranks_per_host);
        if (section->size == 0)
            section->size =
                names_hosts(section) || options->section_count == 1 ? total_slots(list) : 1;
        if ((job.options.size += section->size) > PROTOCOL_RANK_LIMIT)
            refuse("a job can have %d ranks; ask for fewer", PROTOCOL_RANK_LIMIT);
        shared += names_hosts(section) ? 0 : section->size;
    }
    return shared;
}

static void place_ranks(struct options *options)
{
    choose_shared_hosts(options);
    int shared_count = count_ranks(options);
    int slots = MIN(total_slots(&options->hosts), PROTOCOL_RANK_LIMIT);
    job.options.universe_size =
        MAX(options->universe_size ? options->universe_size : slots, job.options.size);
    strings_add(&job.hosts, hosts_own_name());
    job.host_of = allocate(job.options.size, sizeof *job.host_of);
    int32_t *shared = place(&options->hosts, shared_count, options->round_robin);
    int32_t *next_shared = shared, *next = job.host_of;
    for (int i = 0; i < options->section_count; i++) {
        struct section *section = &options->sections[i];
        int32_t *own = names_hosts(section)
                           ? place(&section->hosts, section->size, options->round_robin)
                           : NULL;
        next = mempcpy(next, own ? own : next_shared, section->size * sizeof *next);
        next_shared += own ? 0 : section->size;
        free(own);
    }
    free(shared);
    job.hosts_end = job.hosts.count;
}

static char *absolute_directory(const char *given)
{
    if (given && *given == '/')
        return text_format("%s", given);
    char *current = get_current_dir_name();
    if (!current)
        die("cannot find the current directory (%m); change to one that exists");
    if (!given)
        return current;
    char *joined = text_format("%s/%s", current, given);
    free(current);
    return joined;
}

/* Weft's own variables are parameters of the job, which no list withholds. */
static void add_listed_variables(struct strings *settings, const struct strings *names)
{
    for (char **setting = environ; *setting; setting++) {
        char *name = text_format("%.*s", (int)strcspn(*setting, "="), *setting);
        bool listed = text_starts_with(name, "WEFT_") || text_starts_with(name, "_WEFT_");
        for (int i = 0; i < names->count; i++)
            listed |= strcmp(names->items[i], name) == 0;
        if (listed)
            strings_add(settings, *setting);
        free(name);
    }
}

static void describe_applications(const struct options *options)
{
    job.application_count = options->section_count;
    job.applications = allocate(job.application_count, sizeof *job.applications);
    for (int i = 0; i < job.application_count; i++) {
        const struct section *section = &options->sections[i];
        struct application *application = &job.applications[i];
        application->size = section->size;
        application->arguments = section->arguments;
        application->directory = absolute_directory(section->directory);
        const struct inheritance *inheritance =
            section->inheritance.kind ? &section->inheritance : &options->inheritance;
        application->inherits = inheritance->kind != INHERIT_LISTED;
        if (!application->inherits)
            add_listed_variables(&application->settings, &inheritance->names);
        for (int j = 0; j < options->settings.count; j++)
            strings_set_variable(&application->settings, options->settings.items[j]);
        for (int j = 0; j < section->settings.count; j++)
            strings_set_variable(&application->settings, section->settings.items[j]);
    }
}

/* srun would itself carry every variable to each host. */
static void finish_srun_command(void)
{
    bool all = true;
    for (int i = 0; i < job.application_count; i++)
        all &= job.applications[i].inherits;
    strings_add(&job.remote_shell, all ? "--export=ALL" : "--export=NONE");
    strings_add(&job.remote_shell, "--nodelist");
}

static void describe_agents(void)
{
    static char path[PATH_MAX];
    refuse_on(prefix_path("bin/mpiexec", path));
    job.agent_path = path;
    for (char **setting = environ; *setting; setting++)
        strings_add(&job.environment, *setting);
    job.options.slurm = hosts_in_slurm_job();
    /* A lost host takes with it those that it has started, so by default none then starts any. */
    bool flat = job.options.slurm || (job.options.fault_tolerant &&
                                      strcmp(parameter_find("fan_out")->source, "default") == 0);
    job.options.fan_out = flat ? HOST_LIMIT : (int32_t)parameters.fan_out;
    job.options.host_timeout = (int32_t)parameters.host_timeout;
    job.options.redirect_libraries = parameters.redirect_libraries;
    strings_add_split(&job.remote_shell, job.options.slurm ? SRUN : parameters.ssh, " \t");
    if (job.options.slurm)
        finish_srun_command();
    if (job.remote_shell.count == 0)
        refuse("the parameter ssh is empty; give the command that reaches another host");
}

static bool is_answerable(void)
{
    struct stat input;
    return isatty(STDIN_FILENO) || (fstat(STDIN_FILENO, &input) == 0 &&
                                    (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)));
}

void plan_job(struct options *options)
{
    bool wants_cores = options->cores_per_rank > 1 && options->binding == BIND_AUTO;
    job.options = (struct job_options){.binding = wants_cores ? BIND_CORE : options->binding,
                                       .cores_per_rank = options->cores_per_rank,
                                       .scatter = options->scatter,
                                       .fault_tolerant = parameters.fault_tolerance,
                                       .kill_grace = (int32_t)parameters.kill_grace,
                                       .filter_time = (int32_t)parameters.filter_time,
                                       .answerable = is_answerable(),
                                       .terminal = isatty(STDOUT_FILENO),
                                       .verbose = options->verbose || parameters.verbose};
    refuse_on(random_fill(&job.options.id, sizeof job.options.id));
    refuse_on(random_fill(&job.options.secret, sizeof job.options.secret));
    place_ranks(options);
    describe_applications(options);
    if (job.hosts.count > 1)
        describe_agents();
}
