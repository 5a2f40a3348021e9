/* Tells transports, by way of the native launcher, whether a rank that is silent on their network
 * is still polling, or has exited. A rank that is stopped does neither. Of a process of
 * another job, it tells whether any rank of this job has seen a failure in that job. */
#pragma once

void peer_liveness_start(void);
