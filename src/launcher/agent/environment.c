#include "launcher/agent/environment.h"

#include "base/error.h"
#include "base/hex.h"
#include "bootstrap/line_buffering.h"
#include "launcher/agent/rank_server.h"
#include "launcher/common/process.h"
#include "launcher/tree/route.h"
#include "loader/loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What describes a host or a login to it, and so is not overwritten by the launcher's values. */
static const char *const of_the_host[] = {"HOSTNAME=",
                                          "HOST=",
                                          "SSH_",
                                          "DISPLAY=",
                                          "XAUTHORITY=",
                                          "KRB5CCNAME=",
                                          "XDG_RUNTIME_DIR=",
                                          "XDG_SESSION_",
                                          "CUDA_VISIBLE_DEVICES=",
                                          "ROCR_VISIBLE_DEVICES=",
                                          "HIP_VISIBLE_DEVICES=",
                                          "GPU_DEVICE_ORDINAL=",
                                          "ZE_AFFINITY_MASK=",
                                          NULL};

/* An Open MPI up to version 4 that Weft cannot replace then looks for its launcher, and fails
 * rather than run as a job of one. */
#define NO_OPEN_MPI_SINGLETON "OMPI_MCA_orte_local_daemon_uri=none"

/* What a launcher around this one has set, and would make the ranks take for theirs. */
static const char *const of_other_launchers[] = {"PMI_FD=",
                                                 "PMI_PORT=",
                                                 "PMIX_NAMESPACE=",
                                                 "PMIX_RANK=",
                                                 "SLURM_STEP_NUM_TASKS=",
                                                 NO_OPEN_MPI_SINGLETON,
                                                 NULL};

static bool is_among(const char *setting, const char *const prefixes[])
{
    while (*prefixes && !text_starts_with(setting, *prefixes))
        prefixes++;
    return *prefixes;
}

static void set_text(struct strings *environment, const char *name, const char *value)
{
    char *setting = text_format("%s=%s", name, value);
    strings_set_variable(environment, setting);
    free(setting);
}

/* ssh brings no variables along. srun does, and adjusts those that assign this host's devices. */
static void add_launcher_variables(struct strings *environment)
{
    for (int i = 0; i < job.environment.count; i++) {
        const char *setting = job.environment.items[i];
        bool keep_own = job.options.slurm || is_among(setting, of_the_host);
        if (!keep_own || strings_find_variable(environment, setting) < 0)
            strings_set_variable(environment, setting);
    }
}

struct strings environment_of(const struct application *application)
{
    struct strings environment = {0};
    /* On another host, these are the variables of the login. */
    for (char **setting = environ; *setting && (application->inherits || job.host != 0); setting++)
        strings_add(&environment, *setting);
    if (job.host != 0 && application->inherits)
        add_launcher_variables(&environment);
    for (int i = environment.count - 1; i >= 0; i--)
        if (is_among(environment.items[i], of_other_launchers))
            strings_remove(&environment, i);
    if (job.options.size > 1) {
        strings_set_variable(&environment, NO_OPEN_MPI_SINGLETON);
        set_text(&environment, "PMIX_NAMESPACE", OWN_PMIX_NAMESPACE);
        /* MPICH 5 refuses to choose between that and PMI_FD. */
        set_text(&environment, "MPIR_CVAR_PMI_VERSION", "1");
    }
    if (strings_find_variable(&environment, GFORTRAN_VARIABLE) < 0)
        set_text(&environment, GFORTRAN_VARIABLE, GFORTRAN_OWN_VALUE);
    set_text(&environment, "PWD", application->directory);
    for (int i = 0; i < application->settings.count; i++)
        strings_set_variable(&environment, application->settings.items[i]);
    return environment;
}

bool environment_load_weft(struct strings *environment, const char *program, enum kept_mpi *kept)
{
    char **adjusted = environment->items;
    int error = loader_prepare(program, &adjusted, kept);
    if (error) {
        char detail[ERROR_DETAIL_SIZE];
        error_detail(error, detail);
        report_failure(EXIT_FAILURE, "on %s: %s", job.hosts.items[job.host], detail);
        return false;
    }
    struct strings copy = {0};
    for (char **setting = adjusted; *setting; setting++)
        strings_add(&copy, *setting);
    free(adjusted);
    strings_clear(environment);
    *environment = copy;
    return true;
}

/* Wrapper scripts know a number by the name that their own MPI gives it. */
static void set_number(struct strings *environment, int number, const char *open_mpi_name,
                       const char *mpich_name)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    set_text(environment, open_mpi_name, text);
    set_text(environment, mpich_name, text);
}

void environment_name_rank(struct strings *environment, int rank, int local_rank, int local_size)
{
    struct contact contact = service_contact(rank);
    char text[2 * sizeof contact + 1];
    hex_encode(text, &contact, sizeof contact);
    set_text(environment, CONTACT_VARIABLE, text);
    snprintf(text, sizeof text, OWN_PMI_FORMAT, PROCESS_INHERITED);
    set_text(environment, "PMI_FD", text);
    set_number(environment, rank, "OMPI_COMM_WORLD_RANK", "PMI_RANK");
    set_number(environment, job.options.size, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE");
    set_number(environment, local_rank, "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID");
    set_number(environment, local_size, "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS");
}

char *environment_marker(void)
{
    uint64_t agent = service_contact(0).agent;
    char text[2 * sizeof agent + 1];
    hex_encode(text, &agent, sizeof agent);
    return text_format(CONTACT_VARIABLE "=%s", text);
}
