/* Fills in `job`, and opens the monitor's sockets. These are collective over MPI_COMM_WORLD. */
#ifndef TUTTI_WATCH_JOB_SETUP_H
#define TUTTI_WATCH_JOB_SETUP_H

#include "watch/monitor.h"

/* Returns false on all ranks if any has failed. One has then said why. */
bool job_set_up(const struct monitor_settings *settings);

/* Returns whether `error` is 0 on all ranks. If not, one says that it could not `action`. */
bool job_agree(int error, const char *action);

#endif
