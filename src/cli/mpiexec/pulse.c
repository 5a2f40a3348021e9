#include "cli/mpiexec/pulse.h"

#include "cli/mpiexec/job.h"

static void beat(struct timer *timer)
{
    struct pulse *pulse = CONTAINER_OF(timer, struct pulse, timer);
    if (!pulse->excused && ++pulse->silent_seconds > job.options.host_timeout) {
        pulse->fell_silent(pulse);
        return;
    }
    if (pulse->link && pulse->link->output.size == 0)
        link_send(pulse->link, &(struct message){.type = MESSAGE_HEARTBEAT});
    timer_start(timer, SECOND);
}

void pulse_start(struct pulse *pulse, void (*fell_silent)(struct pulse *pulse))
{
    pulse->fell_silent = fell_silent;
    pulse->silent_seconds = 0;
    pulse->timer.expired = beat;
    if (job.options.host_timeout > 0)
        timer_start(&pulse->timer, SECOND);
}

void pulse_stop(struct pulse *pulse)
{
    timer_stop(&pulse->timer);
}
