#include "base/log.h"
#include "base/parameter.h"
#include "launcher/agent/agent.h"
#include "launcher/frontend/frontend.h"
#include "launcher/frontend/mapping.h"
#include "launcher/iof/output_writer.h"
#include "launcher/tree/reconnect_relay.h"
#include "launcher/tree/remote_shell.h"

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
