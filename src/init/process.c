#include "init/process.h"

#include "base/error.h"
#include "base/log.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/crash_signals.h"
#include "init/setup_report.h"
#include "progress/vci.h"

static int set_up(void)
{
    TRY(bootstrap_start());
    log_set_prefix("rank %d", this_job.rank);
    TRY(parameters_load(this_job.rank == 0));
    parameters.verbose |= parameters.log_level >= LOG_LEVEL_DEBUG;
    crash_signals_install();
    vcis_start();
    return 0;
}

int process_setup(void)
{
    static bool has_run;
    static int error;
    if (!has_run) {
        has_run = true;
        error = set_up();
    }
    return error;
}
