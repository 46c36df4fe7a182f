/* Looks at this process's threads, and describes what they wait for. Only the monitor thread calls
 * these. */
#ifndef TUTTI_WATCH_SAMPLE_H
#define TUTTI_WATCH_SAMPLE_H

#include "watch/sockets.h"

/* Seconds on a clock that stands still while the process is suspended. */
double sample_clock(void);

/* Looks at every thread, and returns the seconds of the longest wait. */
double sample_threads(void);

/* Returns a rank_state, with this rank's positions in the `count` groups. */
struct payload sample_state(const uint64_t *groups, size_t count);

#endif
