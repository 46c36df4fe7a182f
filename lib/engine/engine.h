/* Advances the operations that do not block. Any thread may; each communicator's collectives run
 * one after another, and its sends and receives side by side. */
#ifndef TUTTI_ENGINE_ENGINE_H
#define TUTTI_ENGINE_ENGINE_H

#include "tutti.h"

#include <stdatomic.h>
#include <stdbool.h>

struct operation;

/* Takes over one reference to the operation. */
void engine_submit(struct operation *operation);

/* Whether, since it last asked, this thread has submitted a long piece of work that a spare core
 * could do. A caller that set it going would do much of it before it could return. */
bool engine_took_bulk(void);

/* How many communicators have operations. */
extern atomic_int engine_load;

bool engine_run(tutti_comm *needed, double time);

/* See `advance` in base/progress.h. */
static inline bool engine_progress_for(tutti_comm *needed, double time)
{
    return atomic_load_explicit(&engine_load, memory_order_relaxed) > 0 && engine_run(needed, time);
}

static inline bool engine_progress(double time)
{
    return engine_progress_for(NULL, time);
}

/* Whether some call on the communicator has neither ended nor reported an error. The calls of a
 * graph count only while a replay runs them. It may be true for a moment longer. */
bool engine_is_busy(tutti_comm *comm);

/* While MPI runs, long waits call a function that lets its messages advance. NULL ends that. */
void engine_set_launcher(void (*advance_launcher)(void));
bool engine_has_launcher(void);

/* Receives messages, and handles other ranks' status queries and aborts. Returns true if there were
 * any. */
bool engine_serve(void);

/* Drops unexpected messages that nobody will ask for, and mappings of GPU memory that was freed. */
void engine_tidy(void);

#endif
