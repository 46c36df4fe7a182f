/* Advances the operations that do not block. Any thread may; each communicator's collectives run
 * one after another, and its sends and receives side by side. */
#ifndef TUTTI_EXEC_ENGINE_H
#define TUTTI_EXEC_ENGINE_H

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

/* Advances the operations of `needed` and of a few other communicators, or with NULL of all. True
 * if anything got somewhere. With a `time` other than 0 it watches the operations too. */
static inline bool engine_progress_for(tutti_comm *needed, double time)
{
    return atomic_load_explicit(&engine_load, memory_order_relaxed) > 0 && engine_run(needed, time);
}

static inline bool engine_progress(double time)
{
    return engine_progress_for(NULL, time);
}

/* For a thread that has been waiting for the GPU in the middle of an operation: does the rest of
 * the engine's work, since the GPU may in turn be waiting for that. */
void engine_stand_in(double time);

/* Takes mail in, and answers other ranks' queries and aborts. True if there was any. */
bool engine_serve(void);

/* Drops parcels that nobody will ask for, and GPU mappings that have gone. */
void engine_tidy(void);

#endif
