/* The stack reader's side of diagnostics/crash_protocol.h. */
#pragma once

/* Serves ranks until none is waiting. */
void crash_server_run(int listener);
