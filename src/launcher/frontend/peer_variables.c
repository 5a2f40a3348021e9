#include "launcher/frontend/peer_variables.h"

#include "bootstrap/spawn_protocol.h"
#include "launcher/common/byte_queue.h"
#include "launcher/common/cpu_list.h"
#include "launcher/frontend/allocation.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Intel MPI */

static void handle_pinning(const struct flag_use *use)
{
    if (!flag_truth(use->values[0], use->name))
        flag_apply_other(use, "--bind-to", "none");
}

/* Appends the CPUs of a hexadecimal mask as a list. */
static bool add_mask(struct string_list *lists, const char *digits)
{
    digits += strncasecmp(digits, "0x", 2) == 0 ? 2 : 0;
    size_t length = strlen(digits);
    struct byte_queue list = {0};
    for (size_t cpu = 0; cpu < 4 * length && isxdigit((unsigned char)digits[length - 1 - cpu / 4]);
         cpu++) {
        char item[32];
        if (strtol((char[]){digits[length - 1 - cpu / 4], '\0'}, NULL, 16) >> cpu % 4 & 1)
            byte_queue_append(&list, item,
                              sprintf(item, "%c%zu", list.size ? ',' : CPU_LIST_NUMBERS, cpu));
    }
    bool valid = list.size > 0 && !digits[strspn(digits, "0123456789abcdefABCDEF")];
    byte_queue_append(&list, "", 1);
    string_list_add(lists, byte_queue_front(&list));
    byte_queue_clear(&list);
    return valid;
}

static void bind_to_masks(const struct flag_use *use)
{
    struct binding_options *binding = &use->options->binding;
    struct string_list masks = {0};
    string_list_add_split(&masks, use->values[0], "[], ");
    string_list_clear(&binding->cpu_lists);
    bool valid = masks.count > 0;
    for (int i = 0; i < masks.count; i++)
        valid &= add_mask(&binding->cpu_lists, masks.items[i]);
    if (!valid)
        flag_refuse_value(use, "give a hexadecimal mask for each rank, as in [0f,f0]");
    string_list_clear(&masks);
    binding->kind = BIND_LOCAL_LISTS;
    use->options->topics |= TOPIC_BINDING;
}

/* Intel counts hardware threads, and uses all packages. */
static void bind_to_domain(const struct flag_use *use, const char *domain)
{
    static const char *const same[][2] = {{"core", "core"},           {"socket sock", "package"},
                                          {"numa", "numa"},           {"node", "none"},
                                          {"cache1", "l1cache"},      {"cache2", "l2cache"},
                                          {"cache3 cache", "l3cache"}};
    const char *threads = flag_variable(use->options, "OMP_NUM_THREADS");
    bool is_openmp = flag_is_one_of(domain, "omp");
    use->options->binding.rule.spread = true;
    use->options->topics |= TOPIC_BINDING;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        if (flag_is_one_of(domain, same[i][0])) {
            flag_apply_other(use, "--bind-to", same[i][1]);
            return;
        }
    }
    if (flag_is_one_of(domain, "auto") || (is_openmp && !threads))
        return;
    long count = strtol(is_openmp ? threads : domain, NULL, 10);
    if (count < 1 || count > JOB_RANK_LIMIT)
        flag_refuse_value(use, "give auto, omp, a count, core, cache3, numa, socket or node");
    flag_apply_other(use, "--bind-to", "hwthread");
    use->options->binding.rule.width = (int32_t)count;
}

static void handle_domain(const struct flag_use *use)
{
    char *layout = xasprintf("%s", use->values[0]), *domain = strsep(&layout, ":");
    if (layout && !flag_is_one_of(layout, "compact platform"))
        flag_refuse_value(use, "a rank's CPUs are neighbours, so give others with --rankfile");
    if (*domain == '[')
        bind_to_masks(use);
    else
        bind_to_domain(use, domain);
    free(domain);
}

static void set_order(const struct flag_use *use, const char *order)
{
    if (!flag_is_one_of(order, "range compact bunch spread scatter"))
        flag_refuse_value(use, "order ranks by compact, bunch, spread or scatter, or place each "
                               "with --rankfile");
    use->options->binding.rule.spread = !flag_is_one_of(order, "range compact");
    if (flag_is_one_of(order, "scatter"))
        use->options->binding.rule.cycle_level = HARDWARE_PACKAGE;
}

static void handle_order(const struct flag_use *use)
{
    set_order(use, use->values[0]);
}

/* A list of CPUs, or "allcores:map=scatter", either half of which may be left out. */
static void handle_processors(const struct flag_use *use)
{
    if (isdigit((unsigned char)*use->values[0])) {
        binding_flags_one_each(use->options, CPU_LIST_NUMBERS, use->values[0]);
        return;
    }
    struct string_list parts = {0};
    string_list_add_split(&parts, use->values[0], ":");
    flag_apply_other(use, "--bind-to", "core");
    for (int i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        if (flag_is_one_of(part, "all allsocks"))
            flag_apply_other(use, "--bind-to",
                             flag_is_one_of(part, "all") ? "hwthread" : "package");
        else if (!flag_is_one_of(part, "allcores"))
            set_order(use, part + (text_starts_with(part, "map=") ? strlen("map=") : 0));
    }
    string_list_clear(&parts);
}

static void handle_excluded(const struct flag_use *use)
{
    if (!cpu_list_is_valid(use->values[0]))
        flag_refuse_value(use, "give CPUs such as 0-3,8");
    use->options->binding.excluded_cpus = use->values[0];
}

/* As in Intel MPI, a scheduler's placement comes first. */
static void handle_per_host(const struct flag_use *use)
{
    static const char respects[] = "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT";
    const char *text = flag_variable(use->options, respects), *count = use->values[0];
    if (allocation_scheduler() != SCHEDULER_NONE && (!text || flag_truth(text, respects)))
        return;
    if (flag_is_one_of(count, "all allcores"))
        flag_apply_other(use, "--ppr", flag_is_one_of(count, "all") ? "1:hwthread" : "1:core");
    else
        flag_apply_other(use, "-ppn", count);
}

void peer_variables_handle_binding(const struct flag_use *use)
{
    static const char *const keys[] = {"pin", "domain", "map", "order", "cell"};
    static void (*const handlers[])(const struct flag_use *) = {
        handle_pinning, handle_domain, handle_processors, handle_order, NULL};
    if (!strchr(use->values[0], '=')) {
        flag_apply_other(use, "--bind-to", use->values[0]);
        return;
    }
    struct string_list parts = {0};
    string_list_add_split(&parts, use->values[0], "; ");
    for (int i = 0; i < parts.count; i++) {
        int key = flag_keyword(parts.items[i], keys, COUNT_OF(keys));
        const char *sign = strchr(parts.items[i], '=');
        if (key < 0 || !sign)
            flag_refuse_value(use, "give pin=, domain=, map= or order=, separated by semicolons");
        if (handlers[key])
            handlers[key](
                &(struct flag_use){use->options, use->section, use->name, {sign + 1}, false});
    }
    string_list_clear(&parts);
}

static void handle_physical(const struct flag_use *use)
{
    use->options->binding.counts_physically = true;
}

/* "A=1;B" sets A and exports B. */
static void handle_variable_list(const struct flag_use *use)
{
    struct string_list settings = {0};
    string_list_add_split(&settings, use->values[0], ";");
    for (int i = 0; i < settings.count; i++)
        if (string_list_find_variable(&use->options->common.settings, settings.items[i]) < 0)
            flag_apply_other(use, "-x", settings.items[i]);
    string_list_clear(&settings);
}

static const struct flag hydra_rows[] = {
    {"MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", "SECONDS",
     .topic = TOPIC_TIME_LIMIT, .same_as = "--timeout SECONDS"},
    {"HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", "FILE", .topic = TOPIC_HOSTS,
     .same_as = "--hostfile FILE"},
    {"I_MPI_HYDRA_HOSTS_GROUP", "LIST", .topic = TOPIC_HOSTS, .same_as = "-hosts LIST"},
    {"I_MPI_PERHOST", "N", .handle = handle_per_host,
     "as `-ppn N`, or `all` or `allcores`; in an allocation only with "
     "`I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=0`",
     TOPIC_RANKS_PER_HOST},
    {"I_MPI_PIN", "0", .handle = handle_pinning, "as `--bind-to none`", TOPIC_BINDING},
    {"I_MPI_PIN_DOMAIN I_MPI_PIN_DOM", "WHAT", .handle = handle_domain,
     "`auto` is the default; `omp` or a count of hardware threads, `core`, `cache1` to `cache3`, "
     "`numa`, `socket`, `node`, or masks such as `[0f,f0]`",
     TOPIC_BINDING},
    {"I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS", "LIST", .handle = handle_processors,
     "one CPU for each rank; or `all`, `allcores` or `allsocks`, and `:map=ORDER`", TOPIC_BINDING},
    {"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "LIST", .handle = handle_excluded,
     "keeps all ranks off these CPUs", TOPIC_CPU_SET},
    {"I_MPI_PIN_ORDER", "ORDER", .handle = handle_order,
     "`compact` and `range` pack, `bunch` and `spread` use all packages, and `scatter` takes them "
     "in turns",
     TOPIC_MAPPING | TOPIC_NUMBERING},
    {"HYDRA_BINDING", "WHAT", .topic = TOPIC_BINDING, .same_as = "--bind-to WHAT"},
    {"HYDRA_MAPPING", "HOW", .topic = TOPIC_MAPPING, .same_as = "--map-by HOW"},
    {"HYDRA_MEMBIND", "POLICY", .same_as = "-membind POLICY"},
};

/* A row without a value is for a variable that is true. */
static const struct flag mca_rows[] = {
    {"orte_default_hostfile prte_default_hostfile", "FILE", .topic = TOPIC_HOSTS,
     .same_as = "--default-hostfile FILE"},
    {"orte_default_dash_host prte_default_dash_host", "LIST", .topic = TOPIC_HOSTS,
     .same_as = "-hosts LIST"},
    {"orte_rankfile rmaps_rank_file_path", "FILE", .topic = TOPIC_MAPPING,
     .same_as = "--rankfile FILE"},
    {"rmaps_rank_file_physical", "", .handle = handle_physical,
     "a rankfile has the kernel's numbers of CPUs"},
    {"hwloc_base_binding_policy hwloc_default_binding_policy", "WHAT", .topic = TOPIC_BINDING,
     .same_as = "--bind-to WHAT"},
    {"rmaps_base_mapping_policy rmaps_default_mapping_policy", "HOW", .topic = TOPIC_MAPPING,
     .same_as = "--map-by HOW"},
    {"rmaps_base_bynode", "", .topic = TOPIC_MAPPING, .same_as = "--map-by node"},
    {"rmaps_ppr_pattern rmaps_base_pattern", "N:PART", .topic = TOPIC_MAPPING,
     .same_as = "--map-by ppr:N:PART"},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy", "HOW", .topic = TOPIC_NUMBERING,
     .same_as = "--rank-by HOW"},
    {"rmaps_ppr_n_pernode rmaps_base_n_pernode", "N", .topic = TOPIC_RANKS_PER_HOST,
     .same_as = "-ppn N"},
    {"rmaps_ppr_pernode rmaps_base_pernode", "", .topic = TOPIC_RANKS_PER_HOST,
     .same_as = "-ppn 1"},
    {"rmaps_ppr_n_persocket rmaps_base_n_persocket", "N", .topic = TOPIC_RANKS_PER_HOST,
     .same_as = "--npersocket N"},
    {"rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "N", .topic = TOPIC_BINDING,
     .same_as = "--cpus-per-proc N"},
    {"hwloc_base_cpu_set hwloc_base_cpu_list hwloc_default_cpu_list", "LIST",
     .topic = TOPIC_CPU_SET, .same_as = "--cpu-set LIST"},
    {"hwloc_base_bind_to_core mpi_paffinity_alone", "", .topic = TOPIC_BINDING,
     .same_as = "--bind-to core"},
    {"hwloc_base_use_hwthreads_as_cpus", "", .same_as = "--use-hwthread-cpus"},
    {"hwloc_base_report_bindings", "", .same_as = "--report-bindings"},
    {"rmaps_base_no_schedule_local", "", .same_as = "--nolocal"},
    {"rmaps_base_oversubscribe", "", .topic = TOPIC_OVERSUBSCRIPTION, .same_as = "--oversubscribe"},
    {"rmaps_base_no_oversubscribe", "", .topic = TOPIC_OVERSUBSCRIPTION,
     .same_as = "--nooversubscribe"},
    {"mca_base_env_list", "LIST", .handle = handle_variable_list,
     "as `-x` for each part of `A=1;B`"},
    {"orte_tag_output", "", .same_as = "--tag-output"},
    {"orte_timestamp_output", "", .same_as = "--timestamp-output"},
    {"mpi_memory_alloc_kinds", "LIST", .same_as = "--memory-alloc-kinds LIST"},
    {"opal_cuda_support mpi_cuda_support opal_warn_on_missing_libcuda accelerator", "VALUE",
     .effect = "none, as Weft always takes CUDA's memory"},
};

const struct flag_group hydra_variables = {"Variables of MPICH and Intel MPI", hydra_rows,
                                           COUNT_OF(hydra_rows)};
const struct flag_group mca_variables = {"Settings of --mca, or after OMPI_MCA_ or PRTE_MCA_",
                                         mca_rows, COUNT_OF(mca_rows)};

bool peer_variables_include_mca(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(mca_rows); i++)
        if (flag_is_one_of(name, mca_rows[i].names))
            return true;
    return false;
}

/* A row settles its topic only through what it does, since it may say "as usual". */
static void apply_row(struct launch_options *options, struct flag row, const char *name,
                      const char *value)
{
    if (!value || !*value || options->topics & row.topic ||
        (!*row.values && !flag_truth(value, name)))
        return;
    row.topic = 0;
    flag_apply(&row, &(struct flag_use){options, options->sections, name, {value}, true});
}

/* With no prefix, the values are those of --mca. */
static void apply_group(struct launch_options *options, const struct flag_group *group,
                        const char *prefix)
{
    for (const struct flag *row = group->flags; row < group->flags + group->count; row++) {
        for (const char *word = row->names; *word; word += strspn(word, " ")) {
            char name[64];
            int length = (int)strcspn(word, " ");
            snprintf(name, sizeof name, "%s%.*s", prefix ? prefix : "", length, word);
            apply_row(options, *row, name,
                      prefix ? flag_variable(options, name)
                             : string_list_variable(&options->mca_settings, name));
            word += length;
        }
    }
}

static void apply_hostfile_binding(struct launch_options *options, const struct host_list *hosts)
{
    if (hosts->bindings.count > 0)
        apply_row(options,
                  (struct flag){"", "WHAT", .handle = peer_variables_handle_binding,
                                .topic = TOPIC_BINDING},
                  "a hostfile's binding=", hosts->bindings.items[0]);
}

void peer_variables_apply(struct launch_options *options)
{
    /* A spawned job inherits the variables that placed its parents. */
    if (getenv(PARENT_VARIABLE))
        options->topics |= ~(unsigned)TOPIC_TIME_LIMIT;
    if (getenv("WEFT_HOSTS"))
        options->topics |= TOPIC_HOSTS;
    apply_group(options, &mca_variables, NULL);
    for (int i = 0; i < options->section_count; i++)
        apply_hostfile_binding(options, &options->sections[i].hosts);
    apply_hostfile_binding(options, &options->common.hosts);
    apply_group(options, &hydra_variables, "");
    if (getenv(PARENT_VARIABLE))
        return;
    apply_group(options, &mca_variables, "OMPI_MCA_");
    apply_group(options, &mca_variables, "PRTE_MCA_");
}
