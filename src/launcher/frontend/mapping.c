#include "launcher/frontend/mapping.h"

#include "base/parameter.h"

#include <stdlib.h>
#include <string.h>

static int position_among(const struct string_list *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (strcasecmp(names->items[i], name) == 0)
            return i;
    return -1;
}

static void add_distinct(struct string_list *names, const char *name)
{
    if (names->count > HOST_LIMIT)
        usage_error("a job can span %d hosts; start a larger one with srun", HOST_LIMIT);
    string_list_add(names, name);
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
    struct string_list distinct = {0};
    for (int i = 0; i < list->names.count; i++) {
        if (list->slots[i] > 0 && position_among(&distinct, list->names.items[i]) < 0) {
            list->slots[distinct.count] = slots;
            add_distinct(&distinct, list->names.items[i]);
        }
    }
    string_list_clear(&list->names);
    list->names = distinct;
    list->counted = true;
}

static int total_slots(const struct host_list *list)
{
    int total = 0;
    for (int i = 0; i < list->names.count; i++)
        total = MIN(total + list->slots[i], JOB_RANK_LIMIT + 1);
    return total;
}

/* Returns the host of each of `count` ranks. The entries fill up one by one, or take turns. Ranks
 * beyond the slots go round again; hosts that were only named share them in even blocks. */
static int32_t *place(struct host_list *list, int count, bool round_robin)
{
    int entries = list->names.count;
    for (int i = 0; !list->counted && i < entries; i++)
        list->slots[i] = count / entries + (i < count % entries);
    int32_t *hosts = xcalloc(count, sizeof *hosts);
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

static bool names_hosts(const struct program_options *section)
{
    return section->hosts.names.count > 0;
}

static void choose_shared_hosts(struct launch_options *options)
{
    struct program_options *first = &options->sections[0];
    int naming = 0;
    for (int i = 0; i < options->section_count; i++)
        naming += names_hosts(&options->sections[i]);
    if (options->hosts.names.count > 0)
        return;
    if (naming == 1 && names_hosts(first)) {
        options->hosts = first->hosts;
        first->hosts = (struct host_list){0};
    } else if (*parameters.hosts) {
        usage_error_on(hosts_parse(&options->hosts, parameters.hosts, "WEFT_HOSTS"));
    } else if (hosts_in_slurm_job()) {
        usage_error_on(hosts_from_slurm(&options->hosts));
    } else {
        usage_error_on(hosts_parse(&options->hosts, "localhost", "mpiexec"));
    }
}

/* Settles each section's size, and returns how many ranks go on the shared hosts. */
static int count_ranks(struct launch_options *options)
{
    int shared = 0;
    for (int i = 0; i < options->section_count; i++) {
        struct program_options *section = &options->sections[i];
        struct host_list *list = names_hosts(section) ? &section->hosts : &options->hosts;
        if (total_slots(list) == 0)
            usage_error("no host has a slot; give one of them at least 1");
        if (options->ranks_per_host)
            give_each_host(list, options->ranks_per_host);
        if (section->size == 0)
            section->size =
                names_hosts(section) || options->section_count == 1 ? total_slots(list) : 1;
        if ((job.options.size += section->size) > JOB_RANK_LIMIT)
            usage_error("a job can have %d ranks; ask for fewer", JOB_RANK_LIMIT);
        shared += names_hosts(section) ? 0 : section->size;
    }
    return shared;
}

void mapping_assign_hosts(struct launch_options *options)
{
    choose_shared_hosts(options);
    int shared_count = count_ranks(options);
    int slots = MIN(total_slots(&options->hosts), JOB_RANK_LIMIT);
    job.options.universe_size =
        MAX(options->universe_size ? options->universe_size : slots, job.options.size);
    string_list_add(&job.hosts, hosts_own_name());
    job.host_of = xcalloc(job.options.size, sizeof *job.host_of);
    int32_t *shared = place(&options->hosts, shared_count, options->round_robin);
    int32_t *next_shared = shared, *next = job.host_of;
    for (int i = 0; i < options->section_count; i++) {
        struct program_options *section = &options->sections[i];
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
