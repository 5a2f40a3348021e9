/* Tells transports, by way of Weft's own launcher, whether a rank that is silent on their network
 * is polling, or has exited. A rank that is stopped does neither. */
#pragma once

void presence_start(void);
