/* What the engine keeps for each communicator. */
#ifndef TUTTI_ENGINE_ENGINE_COMM_H
#define TUTTI_ENGINE_ENGINE_COMM_H

#include "comm/comm.h"
#include "engine/chain.h"
#include "exec/executor.h"
#include "exec/neighborhood.h"

struct operation_list {
    struct operation *first, *last;
};

struct engine_comm {
    tutti_comm base;
    struct executor *executor;         /* NULL until its first plan */
    struct neighborhood *neighborhood; /* NULL until it is given neighbours */
    atomic_int queued;                 /* collectives in the engine */
    atomic_int buffered;               /* those of them whose blocking calls have returned */

    /* For the thread that makes its calls. */
    uint64_t *exchanges;  /* by rank: how many sends, and how many receives, have been made */
    uint64_t last_number; /* while any are queued: the sequence number that the last will have */

    struct chain chain; /* of its collectives */
    struct chain *_Atomic
        *_Atomic message_chains; /* like `exchanges`; each is made when it is needed */
    atomic_int captured_calls;

    /* See the lock in engine.c. */
    struct operation_list submitted, collectives, others, draining;
    struct operation *captured; /* the calls that graphs have, the oldest first */
    bool active, driven;
    double queue_watched;
    struct engine_comm *next_active, *previous_active;
};

/* As comm_allocate(). Every communicator is made by it. */
tutti_comm *engine_allocate_comm(double timeout, const char *name);

static inline struct engine_comm *engine_of(const tutti_comm *comm)
{
    return (struct engine_comm *)comm;
}

#endif
