/* Each rank's monitor thread watches its MPI calls, from MPI_Init until MPI_Finalize has returned.
 * It never calls MPI. docs/architecture.md describes how the parts of this folder fit together. */
#ifndef TUTTI_WATCH_MONITOR_H
#define TUTTI_WATCH_MONITOR_H

#include "tutti.h"

#include <mpi.h>

/* The texts of the settings that the ranks have agreed on, or "". */
struct monitor_settings {
    const char *timeout, *warn_after, *flight_recorder, *disable;
};

/* Collective over MPI_COMM_WORLD. If any rank cannot be watched, one says so, and none is. */
void monitor_start(const struct monitor_settings *settings);
void monitor_stop(void);

/* Frees the rest, once it has stopped and no thread can be in MPI any more. */
void monitor_release(void);

/* Makes the monitor keep the deadline of `tutti`, and give its warnings, if it can ask all members
 * of `handle`. */
void monitor_take_over(MPI_Comm handle, tutti_comm *tutti);

/* Has the failure of a communicator printed once for all its ranks, and returns false if it could
 * not. `sequence` is the number of the call that failed, or 0 for the latest. */
bool monitor_print_failure(MPI_Comm handle, unsigned sequence, tutti_status status,
                           const char *text);

#endif
