/* The test collectives of tutti-info --check. */
#ifndef TUTTI_INFO_TRIALS_H
#define TUTTI_INFO_TRIALS_H

#include "tutti.h"

/* Like refuse(), with Tutti's last error as the message. */
bool refuse_as_tutti(void);

/* Collective. Runs a few collectives at a few sizes, and rank 0 prints the path that each took.
 * A failure or a wrong result ends the job with status 1. */
void run_trials(tutti_comm *comm, bool on_device);

#endif
