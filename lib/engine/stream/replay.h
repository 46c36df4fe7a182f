/* The engine's part in the replays of a graph.
 *
 * A captured call stays with the engine for as long as its graph lives. The engine sees a replay by
 * the flags that its kernel sets. One that is running becomes an operation like any other, with a
 * deadline and a record. Those that have finished unseen are only counted, so that all ranks give
 * the next call the same number. */
#ifndef TUTTI_ENGINE_STREAM_REPLAY_H
#define TUTTI_ENGINE_STREAM_REPLAY_H

#include "engine/stream/stream_call.h"

/* The replays that are operations now, in the whole process. */
extern atomic_int running_replays;

/* The captured calls whose replays need the progress thread, which nothing can wake for them. */
extern atomic_int captured_proxies;

/* Whether a replay of a captured call is running that is no operation yet. */
bool replay_is_running(struct operation *operation);

/* Between these two calls, such a replay is an operation. */
void replay_begin(struct operation *operation);
void replay_end(struct operation *operation);

/* Counts the finished replays of the communicator's collectives, while none of them has started. */
void replay_count_collectives(struct engine_comm *comm);

/* Counts the replays before a new operation whose kernel has started. Returns true if the operation
 * is only counted too, since its kernel has finished and later replays may have as well. */
bool replay_takes_no_part(struct operation *operation);

/* Returns true if the call's graph has ended, and the engine has dropped its reference. */
bool replay_retire(struct operation *operation);

#endif
