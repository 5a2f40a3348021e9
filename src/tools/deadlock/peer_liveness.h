/* Tells transports, by way of the native launcher, whether a rank that is silent on their network
 * is still polling, or has exited. A rank that is stopped does neither. */
#pragma once

void peer_liveness_start(void);
