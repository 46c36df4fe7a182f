/* Defers CUDA calls that could deadlock. Closing a mapping and unpinning memory may wait for every
 * stream of the process, and a stream may be waiting for the very thread that makes the call. So
 * they run only in quiescence, which is while Tutti blocks no stream. */
#ifndef TUTTI_DEVICE_QUIESCENCE_H
#define TUTTI_DEVICE_QUIESCENCE_H

#include <stdbool.h>

/* These two enclose a blocking section, in which a stream may be blocked. The first waits for any
 * deferred action that is running. */
void quiescence_leave(void);
void quiescence_return(void);

/* Counts the graphs that may block a stream at any time. While there are any, actions run on a
 * thread of their own, since any other may be needed to release that stream. */
void quiescence_add_graphs(int count);
bool graphs_exist(void);

/* Whether a stream may be blocked now. */
bool streams_may_be_blocked(void);

/* Runs the action now if that is safe, and otherwise leaves it for quiescence_run_deferred(). */
void quiescence_defer(void (*action)(void *context), void *context);

/* Runs the deferred actions, if that is safe now. */
void quiescence_run_deferred(void);

bool quiescence_nothing_deferred(void);

#endif
