/* Closing a mapping and unpinning memory may wait for every stream of the process, and a stream may
 * be waiting for the very thread that does it. So they are done only at rest: while Tutti blocks no
 * stream. */
#ifndef TUTTI_DEVICE_QUIESCENCE_H
#define TUTTI_DEVICE_QUIESCENCE_H

#include <stdbool.h>

/* A stream may be blocked between these two. The first waits for an action that is under way. */
void rest_break(void);
void rest_resume(void);

/* From here on, the breaks that this thread has begun may really block a stream. */
void rest_commit(void);

/* Whether a stream may be blocked now. */
bool rest_is_broken(void);

/* Runs the action now if that is safe, and otherwise leaves it for rest_catch_up(). */
void rest_do(void (*action)(void *context), void *context);

/* Runs what was left, if that is safe now. */
void rest_catch_up(void);

/* The same, though this thread has begun breaks, as long as it has not committed them. */
void rest_catch_up_early(void);
bool rest_has_caught_up(void);

#endif
