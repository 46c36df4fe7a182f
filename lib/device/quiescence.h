/* Closing a mapping and unpinning memory may wait for every stream of the process, and a stream may
 * be waiting for the very thread that does it. So they are done only at rest: while Tutti blocks no
 * stream. */
#ifndef TUTTI_DEVICE_QUIESCENCE_H
#define TUTTI_DEVICE_QUIESCENCE_H

#include <stdbool.h>

/* A stream may be blocked between these two. The first waits for an action that is under way. */
void quiescence_leave(void);
void quiescence_return(void);

/* From here on, the breaks that this thread has begun may really block a stream. */
void quiescence_commit(void);

/* Whether a stream may be blocked now. */
bool streams_may_be_blocked(void);

/* Runs the action now if that is safe, and otherwise leaves it for quiescence_run_deferred(). */
void quiescence_defer(void (*action)(void *context), void *context);

/* Runs what was left, if that is safe now. */
void quiescence_run_deferred(void);

/* The same, though this thread has begun breaks, as long as it has not committed them. */
void quiescence_run_deferred_early(void);
bool quiescence_nothing_deferred(void);

#endif
