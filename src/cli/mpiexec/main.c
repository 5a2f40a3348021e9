#include "base/log.h"
#include "cli/mpiexec/agent.h"
#include "cli/mpiexec/job.h"
#include "cli/mpiexec/launcher.h"
#include "cli/mpiexec/tree.h"

#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    log_set_speaker("mpiexec");
    if (argc == 2 && strcmp(argv[1], TREE_AGENT_FLAG) == 0)
        return agent_main();
    static struct application application = {.size = 1};
    int next = 1;
    if (argc > 2 && text_starts_with(argv[1], "-n") &&
        text_to_number(argv[2], 1, PROTOCOL_RANK_LIMIT, &application.size))
        next = 3;
    if (next >= argc || *argv[next] == '-')
        refuse("usage: mpiexec -n N PROGRAM [ARGUMENT...]");
    while (next < argc)
        strings_add(&application.arguments, argv[next++]);
    application.directory = get_current_dir_name();
    job.applications = &application;
    job.application_count = job.hosts_end = 1;
    job.options.size = job.options.universe_size = application.size;
    job.options.terminal = isatty(STDOUT_FILENO);
    job.host_of = allocate(application.size, sizeof *job.host_of);
    strings_add(&job.hosts, "localhost");
    if (random_fill(&job.options.id, sizeof job.options.id) ||
        random_fill(&job.options.secret, sizeof job.options.secret))
        die("no random numbers; allow the getrandom system call");
    return launcher_run(0, 3);
}
