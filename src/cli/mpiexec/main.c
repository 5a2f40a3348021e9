#include "base/log.h"
#include "base/parameter.h"
#include "cli/mpiexec/agent.h"
#include "cli/mpiexec/console.h"
#include "cli/mpiexec/detour_end.h"
#include "cli/mpiexec/launcher.h"
#include "cli/mpiexec/plan.h"
#include "cli/mpiexec/remote_shell.h"

#include <string.h>

int main(int argc, char **argv)
{
    static struct options options;
    log_set_speaker("mpiexec");
    if (argc == 2 && strcmp(argv[1], REMOTE_AGENT_FLAG) == 0)
        return agent_main();
    if (argc == 3 && strcmp(argv[1], REMOTE_DETOUR_FLAG) == 0)
        return detour_relay_main(argv[2]);
    options_parse(&options, argv + MIN(argc, 1));
    refuse_on(parameters_load(false));
    plan_job(&options);
    console_tags_lines = options.tag_output;
    return launcher_run(options.time_limit);
}
